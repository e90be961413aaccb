// Allocates and frees 200 MB through each entry point that its allocator has, and prints the names of those.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <new>
#include <string>

constexpr size_t SIZE = 100000, ROUNDS = 2000;

extern "C" {
__attribute__((weak)) void *mallocx(size_t, int);
__attribute__((weak)) void sdallocx(void *, size_t, int);
__attribute__((weak)) void *tc_malloc(size_t);
__attribute__((weak)) void tc_free(void *);
}

struct alignas(256) Aligned {
    char bytes[SIZE];
};

static void *volatile kept;
static const std::string text(SIZE - 1, 'x');

#define WAY(name, allocation, release) \
    __attribute__((noipa)) static void name() { \
        for (size_t i = 0; i < ROUNDS; i++) { \
            kept = allocation; \
            release; \
        } \
        puts(#name); \
    }

WAY(by_malloc, malloc(SIZE), free(kept))
WAY(by_new, new char[SIZE], delete[] static_cast<char *>(kept))
WAY(by_nothrow, new (std::nothrow) char[SIZE], delete[] static_cast<char *>(kept))
WAY(by_aligned, new Aligned, delete static_cast<Aligned *>(kept))
WAY(by_strdup, strdup(text.c_str()), free(kept))
WAY(by_mallocx, mallocx(SIZE, 0), sdallocx(kept, SIZE, 0))
WAY(by_tc_malloc, tc_malloc(SIZE), tc_free(kept))

static void *(*mi_malloc)(size_t);
static void (*mi_free)(void *);
WAY(by_mi_malloc, mi_malloc(SIZE), mi_free(kept))

int main() {
    mi_malloc = reinterpret_cast<decltype(mi_malloc)>(dlsym(RTLD_DEFAULT, "mi_malloc"));
    mi_free = reinterpret_cast<decltype(mi_free)>(dlsym(RTLD_DEFAULT, "mi_free"));
    // Compiled as C, mimalloc aborts instead.
    if (!mi_malloc) {
        try {
            kept = new char[text.size() << 45];
        } catch (const std::bad_alloc &) {
            kept = nullptr;
        }
    }
    by_malloc(), by_new(), by_nothrow(), by_aligned(), by_strdup();
    if (mallocx) by_mallocx();
    if (tc_malloc) by_tc_malloc();
    if (mi_malloc) by_mi_malloc();
}
