/* Lets a query engine tell ascribe which operator is running. In a program that ascribe did not launch, it does nothing.
 *
 *     ascribe_tag query = ascribe_define(ASCRIBE_ROOT, "query", "daily report");
 *     ascribe_tag filter = ascribe_define(query, "operator", "Filter");
 *     { ASCRIBE_SCOPE(filter); kept = run_filter(batch); }
 *     ascribe_count_rows(filter, kept);
 *
 * For GCC and Clang, in C99 or C++. Before glibc 2.34, link with -Wl,--no-as-needed -ldl. MIT licence. */

#ifndef ASCRIBE_TAGS_H
#define ASCRIBE_TAGS_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* A query, a pipeline, an operator, or whatever else cost should be ascribed to. It is valid in every thread. */
typedef uint64_t ascribe_tag;

/* The parent of the outermost tags. Its own scopes are ignored. */
#define ASCRIBE_ROOT UINT64_C(0)

typedef struct {
    ascribe_tag (*define)(ascribe_tag parent, const char *level, size_t level_size, const char *name, size_t name_size);
    void (*map_code)(ascribe_tag tag, const void *start, size_t size);
    void (*count_rows)(ascribe_tag tag, uint64_t rows);
} ascribe_tags_functions;

#if defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__)) && defined(__GLIBC__)

/* Under names of their own, so that no feature macro is needed, and weak, so that a static program still links. */
static char *ascribe_getenv(const char *) __attribute__((weakref("secure_getenv")));
static void *ascribe_dlopen(const char *, int) __attribute__((weakref("dlopen")));
static void *ascribe_dlsym(void *, const char *) __attribute__((weakref("dlsym")));

/* ascribe's library, which the recorder names in the environment of a program that it launches. */
static inline const ascribe_tags_functions *ascribe_agent(void) {
    static const ascribe_tags_functions *found;
    static int has_looked;
    if (!__atomic_load_n(&has_looked, __ATOMIC_ACQUIRE)) {
        const int now = 2;
        const char *path = ascribe_getenv && ascribe_dlopen && ascribe_dlsym ? ascribe_getenv("ASCRIBE_TAGS") : NULL;
        void *library = path ? ascribe_dlopen(path, now) : NULL;
        void *functions = library ? ascribe_dlsym(library, "ascribe_tags_v1") : NULL;
        __atomic_store_n(&found, (const ascribe_tags_functions *)functions, __ATOMIC_RELAXED);
        __atomic_store_n(&has_looked, 1, __ATOMIC_RELEASE);
    }
    return __atomic_load_n(&found, __ATOMIC_RELAXED);
}

/* A scope is two words on the stack: a constant, exclusive-or the first word's own address, and then the tag. */
static inline __attribute__((always_inline)) volatile uint64_t *ascribe_enter(volatile uint64_t *record, ascribe_tag tag) {
    record[1] = tag;
    record[0] = UINT64_C(0x6173637269626521) ^ (uintptr_t)record;
    __asm__ __volatile__("" : : : "memory");
    return record;
}

static inline __attribute__((always_inline)) void ascribe_leave(volatile uint64_t **record) {
    __asm__ __volatile__("" : : : "memory");
    **record = 0;
}

/* A size that the compiler cannot know puts a record below those of outer scopes, and keeps it out of the red zone. */
static inline __attribute__((always_inline)) size_t ascribe_record_words(void) {
    size_t words = 2;
    __asm__("" : "+r"(words));
    return words;
}

#define ASCRIBE_SCOPE_NAMED(tag, n)                                                                                    \
    _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wvla\"")                                         \
    __extension__ volatile uint64_t ascribe_record_##n[ascribe_record_words()];                                        \
    _Pragma("GCC diagnostic pop")                                                                                      \
    volatile uint64_t *ascribe_scope_##n __attribute__((cleanup(ascribe_leave), unused)) =                             \
        ascribe_enter(ascribe_record_##n, tag)
#define ASCRIBE_SCOPE_NUMBERED(tag, n) ASCRIBE_SCOPE_NAMED(tag, n)

/* Ascribes to the tag what the thread does until the end of the block, apart from scopes inside it.
 * Do not leave the block by longjmp: its record could then be found again later. */
#define ASCRIBE_SCOPE(tag) ASCRIBE_SCOPE_NUMBERED(tag, __COUNTER__)

#else

static inline const ascribe_tags_functions *ascribe_agent(void) { return NULL; }
#define ASCRIBE_SCOPE(tag) (void)(tag)

#endif

/* A tag below `parent`. `level` says what kind of thing it is, such as "operator". The strings are copied.
 * The same parent, level and name give the same tag. */
static inline ascribe_tag ascribe_define(ascribe_tag parent, const char *level, const char *name) {
    const ascribe_tags_functions *agent = ascribe_agent();
    return agent ? agent->define(parent, level, strlen(level), name, strlen(name)) : ASCRIBE_ROOT;
}

/* Ascribes generated machine code, and what it calls, to the tag from now on. */
static inline void ascribe_map_code(ascribe_tag tag, const void *start, size_t size) {
    const ascribe_tags_functions *agent = ascribe_agent();
    if (agent) agent->map_code(tag, start, size);
}

/* Adds to the rows that the tag has put out. Call it for each batch, not for each row. */
static inline void ascribe_count_rows(ascribe_tag tag, uint64_t rows) {
    const ascribe_tags_functions *agent = ascribe_agent();
    if (agent) agent->count_rows(tag, rows);
}

#endif
