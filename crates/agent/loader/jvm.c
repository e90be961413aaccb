/*
 * Adds the agent to the options of JNI_CreateJavaVM. Every launcher and every program that embeds a JVM calls that,
 * either through its own link to libjvm or through dlsym.
 */
#define _GNU_SOURCE
#include "loader.h"
#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>

#pragma weak calloc
#pragma weak getenv

/* JavaVMOption and JavaVMInitArgs of the JNI specification. */
struct option {
    const char *text;
    void *extra;
};

struct arguments {
    int version;
    int option_count;
    struct option *options;
    unsigned char ignores_unrecognized;
};

enum { JNI_VERSION_1_2 = 0x10002, JNI_OK = 0, JNI_ERR = -1 };

typedef int create_vm(void **vm, void **environment, struct arguments *arguments);

/* What dlsym has last found in a HotSpot library. */
static create_vm *looked_up;

/* A JVM that writes an archive of classes ends with an error if it is started with a native agent. */
static int asks_for_archive(const char *text) {
    static const char *const words[] = {"-Xshare:dump", "ArchiveClassesAtExit", "AutoCreateSharedArchive",
                                        "RecordDynamicDumpInfo", "-XX:AOT", "-XX:VMOptionsFile", "-XX:Flags"};
    for (size_t i = 0; text && i < sizeof words / sizeof *words; i++) {
        if (holds(text, length_of(text), words[i])) return 1;
    }
    return 0;
}

static int may_write_archive(const struct arguments *arguments) {
    for (int i = 0; i < arguments->option_count; i++) {
        if (asks_for_archive(arguments->options[i].text)) return 1;
    }
    return asks_for_archive(getenv("JAVA_TOOL_OPTIONS")) || asks_for_archive(getenv("_JAVA_OPTIONS"));
}

static struct arguments *with_agent(struct arguments *arguments, const char *agent) {
    static const char prefix[] = "-agentpath:";
    static char text[sizeof prefix + PATH_MAX];
    static struct arguments extended;

    struct option *options = calloc(arguments->option_count + 1, sizeof *options);
    if (!options) return arguments;
    copy_text(copy_text(text, prefix, sizeof prefix - 1), agent, length_of(agent));
    options[0].text = text;
    for (int i = 0; i < arguments->option_count; i++) options[i + 1] = arguments->options[i];
    extended = *arguments;
    extended.options = options;
    extended.option_count++;
    return &extended;
}

static int create_with_agent(create_vm *create, void **vm, void **environment, struct arguments *arguments) {
    const char *path = getenv("ASCRIBE_TAGS");
    if (!path || length_of(path) >= PATH_MAX || !arguments || arguments->version < JNI_VERSION_1_2) {
        return create(vm, environment, arguments);
    }
    /* The JVM would end if it could not load the agent. */
    void *agent = NEXT(dlopen)(path, RTLD_LAZY);
    void (*start_late)(void *vm) = agent ? NEXT(dlsym)(agent, "ascribe_start_in_created_jvm") : NULL;
    if (!start_late) {
        NEXT(dlerror)();
        return create(vm, environment, arguments);
    }
    if (!may_write_archive(arguments)) return create(vm, environment, with_agent(arguments, path));
    int result = create(vm, environment, arguments);
    if (result == JNI_OK) start_late(*vm);
    return result;
}

/* Other libraries with this entry, such as GraalVM's compiler, take no agents. */
static int is_hotspot(void *library) {
    int has_tables = NEXT(dlsym)(library, "gHotSpotVMStructs") != NULL;
    NEXT(dlerror)();
    return has_tables;
}

/* A libjvm that came with a plug-in is not in the global scope, where RTLD_NEXT looks. */
static void *loaded_jvm(void) {
    void *library = NEXT(dlopen)("libjvm.so", RTLD_LAZY | RTLD_NOLOAD);
    return library ? library : RTLD_NEXT;
}

static int create_linked(void **vm, void **environment, struct arguments *arguments) {
    void *library = loaded_jvm();
    create_vm *create = NEXT(dlsym)(library, "JNI_CreateJavaVM");
    if (!create) create = next_definition("JNI_CreateJavaVM");
    if (!create) return JNI_ERR;
    return is_hotspot(library) ? create_with_agent(create, vm, environment, arguments) : create(vm, environment, arguments);
}

EXPORTED create_vm JNI_CreateJavaVM __attribute__((alias("create_linked")));

static int create_looked_up(void **vm, void **environment, struct arguments *arguments) {
    return create_with_agent(looked_up, vm, environment, arguments);
}

static void *look_up_entry(void *library, const char *name) {
    void *entry = NEXT(dlsym)(library, name);
    /* Programs ask for the entry to learn whether a JVM is loaded, so this library's own must not answer. */
    if (entry == (void *)create_linked || library == RTLD_NEXT) {
        library = loaded_jvm();
        entry = NEXT(dlsym)(library, name);
    }
    if (!entry || !is_hotspot(library)) return entry;
    looked_up = entry;
    return create_looked_up;
}

/* Called by dlsym in loader.s, which jumps to the result. */
void *dlsym_for(const char *name) { return is_equal(name, "JNI_CreateJavaVM") ? look_up_entry : NEXT(dlsym); }
