/* A module that runs one command from inside the next keyspace event of a given name.
 *
 *   MEDDLE event command arg...   arms it
 *   MEDDLED                       1 if the command ran and succeeded, -1 if it failed, else 0
 */

#include <stddef.h>
#include <string.h>

typedef int (*Command)(void *ctx, void **argv, int argc);
typedef int (*Listener)(void *ctx, int class, const char *event, void *key);

static const char *(*text)(void *string, size_t *length);
static void *(*copy)(void *ctx, void *string);
static void *(*call)(void *ctx, const char *command, const char *format, ...);
static int (*reply_type)(void *reply);
static void (*free_reply)(void *reply);
static int (*reply)(void *ctx, long long number);

static void *words[16];
static size_t count;
static int is_armed, outcome;

static int meddle(void *ctx, void **argv, int argc) {
    for (count = 0; count + 1 < (size_t)argc; count++) words[count] = copy(NULL, argv[count + 1]);
    is_armed = 1, outcome = 0;
    return reply(ctx, 1);
}

static int meddled(void *ctx, void **argv, int argc) {
    (void)argv, (void)argc;
    return reply(ctx, outcome);
}

static int on_event(void *ctx, int class, const char *event, void *key) {
    (void)class, (void)key;
    if (!is_armed || strcmp(event, text(words[0], NULL)) != 0) return 0;
    is_armed = 0;
    void *answer = call(ctx, text(words[1], NULL), "v", words + 2, count - 2);
    outcome = answer && reply_type(answer) != 1 ? 1 : -1;
    if (answer) free_reply(answer);
    return 0;
}

int RedisModule_OnLoad(void *ctx) {
    /* A context starts with the function that looks up all the others. */
    int (*get_api)(const char *name, void *target) = *(int (**)(const char *, void *))ctx;
    void (*set_attributes)(void *ctx, const char *name, int version, int api_version);
    int (*create_command)(void *ctx, const char *name, Command command, const char *flags,
                          int first_key, int last_key, int key_step);
    int (*subscribe)(void *ctx, int classes, Listener listener);
    get_api("RedisModule_SetModuleAttribs", &set_attributes);
    get_api("RedisModule_CreateCommand", &create_command);
    get_api("RedisModule_SubscribeToKeyspaceEvents", &subscribe);
    get_api("RedisModule_StringPtrLen", &text);
    get_api("RedisModule_CreateStringFromString", &copy);
    get_api("RedisModule_Call", &call);
    get_api("RedisModule_CallReplyType", &reply_type);
    get_api("RedisModule_FreeCallReply", &free_reply);
    get_api("RedisModule_ReplyWithLongLong", &reply);

    set_attributes(ctx, "meddler", 1, 1);
    /* Generic, string, expired, key miss and module events. */
    subscribe(ctx, 1 << 2 | 1 << 3 | 1 << 8 | 1 << 11 | 1 << 13, on_event);
    create_command(ctx, "MEDDLED", meddled, "", 0, 0, 0);
    return create_command(ctx, "MEDDLE", meddle, "", 0, 0, 0);
}
