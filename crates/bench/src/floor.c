/* Module commands with no filter and no guard in them: what any module pays the server. */

#include <stddef.h>

typedef int Command(void *ctx, void **argv, int argc);

static void (*SetModuleAttribs)(void *, const char *, int, int);
static int (*CreateCommand)(void *, const char *, Command *, const char *, int, int, int);
static int (*ReplyWithArray)(void *, long);
static int (*ReplyWithBool)(void *, int);
static int (*ReplyWithNull)(void *);
static int (*ReplyWithSimpleString)(void *, const char *);
static int (*ReplyWithStringBuffer)(void *, const char *, size_t);
static const char *(*StringPtrLen)(void *, size_t *);
static void *(*OpenKey)(void *, void *, int);
static void (*CloseKey)(void *);
static void *(*ModuleTypeGetType)(void *);
static void *(*ModuleTypeGetValue)(void *);
static char *(*StringDMA)(void *, size_t *, int);
static int (*StringSet)(void *, void *);
static int (*SetExpire)(void *, long long);
static int (*Replicate)(void *, const char *, const char *, ...);
static int (*ReplicateVerbatim)(void *);

enum { READ = 1, WRITE = 2, TTL_MS = 3600000 };

/* FLOOR.NOTHING key ...: one boolean, whatever the arguments. */
static int nothing(void *ctx, void **argv, int argc) { return ReplyWithBool(ctx, 0); }

/* Finds the value at the filter's key, and leaves it alone. */
static void visit_filter(void *ctx, void *name, int mode) {
    void *key = OpenKey(ctx, name, mode);
    if (ModuleTypeGetType(key)) ModuleTypeGetValue(key);
    CloseKey(key);
}

static int reply_for_each_item(void *ctx, void **argv, int argc) {
    size_t length;
    if (argc > 3) ReplyWithArray(ctx, argc - 2);
    for (int i = 2; i < argc; i++) ReplyWithBool(ctx, StringPtrLen(argv[i], &length) != NULL);
    return 0;
}

/* FLOOR.READ key item ...: EXISTS, MEXISTS, or an add of known items. */
static int read_items(void *ctx, void **argv, int argc) {
    visit_filter(ctx, argv[1], READ);
    return reply_for_each_item(ctx, argv, argc);
}

/* FLOOR.WRITE key item ...: an add of new items. */
static int write_items(void *ctx, void **argv, int argc) {
    visit_filter(ctx, argv[1], READ | WRITE);
    ReplicateVerbatim(ctx);
    return reply_for_each_item(ctx, argv, argc);
}

static void answer_key(void *ctx, void *name) {
    void *key = OpenKey(ctx, name, READ);
    size_t length;
    const char *value = key ? StringDMA(key, &length, READ) : NULL;
    ReplyWithArray(ctx, 2);
    ReplyWithSimpleString(ctx, value ? "HIT" : key ? "NULL" : "BLOCKED");
    value ? ReplyWithStringBuffer(ctx, value, length) : ReplyWithNull(ctx);
    CloseKey(key);
}

/* FLOOR.ANSWER filter item key: a GUARD.GET that writes nothing. */
static int answer(void *ctx, void **argv, int argc) {
    visit_filter(ctx, argv[1], READ);
    answer_key(ctx, argv[3]);
    return 0;
}

/* FLOOR.PAGE filter item key ...: the same for GUARD.MGET. */
static int page(void *ctx, void **argv, int argc) {
    visit_filter(ctx, argv[1], READ);
    ReplyWithArray(ctx, (argc - 2) / 2);
    for (int i = 3; i < argc; i += 2) answer_key(ctx, argv[i]);
    return 0;
}

/* Writes the last argument to the cache key, with a TTL. */
static void store(void *ctx, void **argv, int argc) {
    visit_filter(ctx, argv[1], READ);
    void *key = OpenKey(ctx, argv[3], READ | WRITE);
    StringSet(key, argv[argc - 1]);
    SetExpire(key, TTL_MS);
    Replicate(ctx, "set", "sscl", argv[3], argv[argc - 1], "PX", (long long)TTL_MS);
    CloseKey(key);
}

/* FLOOR.MISS filter item key: a GUARD.GET that writes a placeholder. */
static int miss(void *ctx, void **argv, int argc) {
    store(ctx, argv, argc);
    ReplyWithArray(ctx, 2);
    ReplyWithSimpleString(ctx, "MISS");
    return ReplyWithStringBuffer(ctx, "0123456789abcdef0123456789abcdef", 32);
}

/* FLOOR.FILL filter item key token value: GUARD.SET. */
static int fill(void *ctx, void **argv, int argc) {
    store(ctx, argv, argc);
    return ReplyWithBool(ctx, 1);
}

int RedisModule_OnLoad(void *ctx, void **argv, int argc) {
    /* A context starts with the function that finds all the others. */
    int (*get_api)(const char *, void *) = *(int (**)(const char *, void *))ctx;
#define IMPORT(name) get_api("RedisModule_" #name, &name)
    if (IMPORT(SetModuleAttribs) || IMPORT(CreateCommand) || IMPORT(ReplyWithArray) ||
        IMPORT(ReplyWithBool) || IMPORT(ReplyWithNull) || IMPORT(ReplyWithSimpleString) ||
        IMPORT(ReplyWithStringBuffer) || IMPORT(StringPtrLen) || IMPORT(OpenKey) ||
        IMPORT(CloseKey) || IMPORT(ModuleTypeGetType) || IMPORT(ModuleTypeGetValue) ||
        IMPORT(StringDMA) || IMPORT(StringSet) || IMPORT(SetExpire) || IMPORT(Replicate) ||
        IMPORT(ReplicateVerbatim))
        return 1;
    SetModuleAttribs(ctx, "floor", 1, 1);
    return CreateCommand(ctx, "floor.nothing", nothing, "readonly fast", 1, 1, 1) ||
           CreateCommand(ctx, "floor.read", read_items, "readonly fast", 1, 1, 1) ||
           CreateCommand(ctx, "floor.write", write_items, "write fast", 1, 1, 1) ||
           CreateCommand(ctx, "floor.answer", answer, "readonly fast", 1, 3, 2) ||
           CreateCommand(ctx, "floor.page", page, "write fast", 1, -1, 2) ||
           CreateCommand(ctx, "floor.miss", miss, "write fast", 1, 3, 2) ||
           CreateCommand(ctx, "floor.fill", fill, "write fast", 1, 3, 2);
}
