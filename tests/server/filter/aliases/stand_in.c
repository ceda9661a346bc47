/* A module that holds the name BF.ADD, as RedisBloom does. */

typedef int (*Command)(void *ctx, void **argv, int argc);

static int (*reply)(void *ctx, const char *text);

static int add(void *ctx, void **argv, int argc) {
    (void)argv, (void)argc;
    return reply(ctx, "stand-in");
}

int RedisModule_OnLoad(void *ctx) {
    /* A context starts with the function that looks up all the others. */
    int (*get_api)(const char *name, void *target) = *(int (**)(const char *, void *))ctx;
    void (*set_attributes)(void *ctx, const char *name, int version, int api_version);
    int (*create_command)(void *ctx, const char *name, Command command, const char *flags,
                          int first_key, int last_key, int key_step);
    get_api("RedisModule_SetModuleAttribs", &set_attributes);
    get_api("RedisModule_CreateCommand", &create_command);
    get_api("RedisModule_ReplyWithSimpleString", &reply);

    set_attributes(ctx, "stand-in", 1, 1);
    return create_command(ctx, "BF.ADD", add, "", 0, 0, 0);
}
