/* Module commands that do no work: what any module pays for parsing, dispatch and replying. */

#include <stddef.h>

typedef int Command(void *ctx, void **argv, int argc);

static void (*SetModuleAttribs)(void *, const char *, int, int);
static int (*CreateCommand)(void *, const char *, Command *, const char *, int, int, int);
static int (*ReplyWithArray)(void *, long);
static int (*ReplyWithBool)(void *, int);
static int (*ReplyWithNull)(void *);
static int (*ReplyWithSimpleString)(void *, const char *);
static int (*ReplyWithStringBuffer)(void *, const char *, size_t);
static void *(*OpenKey)(void *, void *, int);
static void (*CloseKey)(void *);
static char *(*StringDMA)(void *, size_t *, int);

enum { READ = 1 };

/* FLOOR.NOTHING key ...: one boolean, whatever the arguments. */
static int nothing(void *ctx, void **argv, int argc) { return ReplyWithBool(ctx, 0); }

/* FLOOR.BOOLS key item ...: the reply of MEXISTS and MADD. */
static int bools(void *ctx, void **argv, int argc) {
    ReplyWithArray(ctx, argc - 2);
    for (int i = 2; i < argc; i++) ReplyWithBool(ctx, 1);
    return 0;
}

/* FLOOR.ANSWER filter item key: the reply of GUARD.GET, from the cache key alone. */
static int answer(void *ctx, void **argv, int argc) {
    void *key = OpenKey(ctx, argv[3], READ);
    size_t length;
    const char *value = key ? StringDMA(key, &length, READ) : NULL;
    ReplyWithArray(ctx, 2);
    ReplyWithSimpleString(ctx, value ? "HIT" : key ? "NULL" : "BLOCKED");
    value ? ReplyWithStringBuffer(ctx, value, length) : ReplyWithNull(ctx);
    CloseKey(key);
    return 0;
}

int RedisModule_OnLoad(void *ctx, void **argv, int argc) {
    /* A context starts with the function that finds all the others. */
    int (*get_api)(const char *, void *) = *(int (**)(const char *, void *))ctx;
#define IMPORT(name) get_api("RedisModule_" #name, &name)
    if (IMPORT(SetModuleAttribs) || IMPORT(CreateCommand) || IMPORT(ReplyWithArray) ||
        IMPORT(ReplyWithBool) || IMPORT(ReplyWithNull) || IMPORT(ReplyWithSimpleString) ||
        IMPORT(ReplyWithStringBuffer) || IMPORT(OpenKey) || IMPORT(CloseKey) || IMPORT(StringDMA))
        return 1;
    SetModuleAttribs(ctx, "floor", 1, 1);
    return CreateCommand(ctx, "floor.nothing", nothing, "readonly fast", 1, 1, 1) ||
           CreateCommand(ctx, "floor.bools", bools, "readonly fast", 1, 1, 1) ||
           CreateCommand(ctx, "floor.answer", answer, "readonly fast", 1, 3, 2);
}
