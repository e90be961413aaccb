/*
 * The library that every launched program preloads, to give the agent to a JVM or a Python interpreter in it. The JVM
 * would announce JAVA_TOOL_OPTIONS on standard error, and a JVM that cannot load the agent would not start.
 *
 * It lies in programs that know nothing of it, so it needs no other library. Until one of those starts it calls none of
 * libc's functions either: a sanitizer may not have set them up yet, and a child of vfork may not allocate.
 */
#include <stddef.h>

#define EXPORTED __attribute__((visibility("default")))

/* The definition of `name` in the first library that was loaded after this one, or NULL. */
void *next_definition(const char *name);

/* The definition of `name` in the program or library whose code lies at `address`, or NULL. */
void *definition_beside(const void *address, const char *name);

/* The next definition, looked up once for each place of use. */
#define NEXT(name)                                                                                                     \
    ({                                                                                                                 \
        static void *known;                                                                                            \
        if (!known) known = next_definition(#name);                                                                    \
        (__typeof__(&name))known;                                                                                      \
    })

/* Whether the process can still open this library by the path that it was loaded from. */
int is_own_file_readable(void);

/* In loader.s, under src/arch. Zero if it is readable. */
long try_to_read(const char *path);

/* What follows `prefix` in `text`, or NULL if that starts otherwise. */
static inline const char *after(const char *text, const char *prefix) {
    for (; *prefix; text++, prefix++) {
        if (*text != *prefix) return NULL;
    }
    return text;
}

static inline int is_equal(const char *text, const char *other) {
    const char *rest = after(text, other);
    return rest && !*rest;
}

static inline size_t length_of(const char *text) {
    size_t length = 0;
    while (text[length]) length++;
    return length;
}

/* Whether `part` starts in the first `length` bytes of `text`. */
static inline int holds(const char *text, size_t length, const char *part) {
    for (size_t start = 0; start < length; start++) {
        if (after(text + start, part)) return 1;
    }
    return 0;
}

/* Returns the end of the copy, where it puts a zero byte. */
static inline char *copy_text(char *to, const char *from, size_t length) {
    for (size_t i = 0; i < length; i++) to[i] = from[i];
    to[length] = 0;
    return to + length;
}
