/* What a malloc shim must survive: `heaps CASE`. Built with -DEARLY, it is a library whose constructor allocates. */
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

enum { WORDS = 1 << 21 };

#ifdef EARLY
long *early_table;

__attribute__((constructor)) static void fill_early(void) {
    early_table = calloc(WORDS, sizeof *early_table);
}
#else
extern long *early_table __attribute__((weak));
static long fixed[WORDS];
static void *volatile kept;

#ifdef OWN_ALLOCATOR
void *malloc(size_t bytes) {
    return memalign(16, bytes);
}
#endif

NOINLINE static void gather(long *words) {
    long at = 1;
    for (long i = 0; i < WORDS; i += 512) words[i] = 2;
    for (clock_t end = clock() + CLOCKS_PER_SEC / 8; clock() < end;)
        for (int step = 0; step < 5000; step++) at = (at * 1664525 + 1013904223 + words[at % WORDS]) & 0xffffffff;
    kept = (void *)at;
}

/* 64 MB of small blocks and 64 MB of large ones that are freed, and 32 MB of small ones that are not. */
NOINLINE static void *churn(void *unused) {
    for (int i = 0; i < 1000000; i++) free(kept = malloc(64));
    for (int i = 0; i < 1000; i++) free(kept = malloc(64000));
    return unused;
}

NOINLINE static void leak(void) {
    for (int i = 0; i < 250000; i++) {
        void *forgotten = malloc(128);
        kept = forgotten;
    }
}

static void on_another_stack(void) {
    free(kept = malloc(8192));
}

/* Prints what a program can see of its allocator, which must not change. */
static void observe(void) {
    static char stack[1 << 16];
    ucontext_t coroutine, back;
    void *aligned = NULL;
    volatile size_t too_much = (size_t)-1 / 2;
    errno = 7;
    char *text = strdup("text");
    printf("%d %zu\n", errno, malloc_usable_size(text));
    text = realloc(text, 100000);
    printf("%d %s\n", errno, text);
    kept = calloc(too_much, 4);
    printf("%p %d %d\n", kept, errno, posix_memalign(&aligned, 3, 8));
    printf("%d %zu\n", posix_memalign(&aligned, 4096, 8192), (size_t)aligned_alloc(256, 256) % 256);
    free(NULL);
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    coroutine.uc_link = &back;
    makecontext(&coroutine, on_another_stack, 0);
    swapcontext(&back, &coroutine);
}

/* Allocates far more blocks than the ring has room for, while its parent, the recorder, is stopped. */
static void flood(void) {
    kill(getppid(), SIGSTOP);
    for (int i = 0; i < 400000; i++) free(kept = malloc(8192));
    kill(getppid(), SIGCONT);
}

/* Reads of pages that were never written fault without taking memory. */
static void fault(void) {
    enum { PAGES = 100000 };
    volatile char *untouched = mmap(NULL, PAGES * 4096L, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)untouched, PAGES * 4096L, MADV_NOHUGEPAGE);
    for (long page = 0; page < PAGES; page++) untouched[page * 4096];
}

int main(int argc, char **argv) {
    const char *chosen = argc > 1 ? argv[1] : "";
    long *inherited = malloc(WORDS * sizeof *inherited);
    if (!strcmp(chosen, "family")) {
        gather(early_table);
        if (fork() == 0) {
            gather(inherited);
            execl(argv[0], argv[0], "executed", NULL);
        }
        wait(NULL);
    } else if (!strcmp(chosen, "executed")) {
        long *anew = malloc(WORDS * sizeof *anew);
        gather(anew);
    } else if (!strcmp(chosen, "leak")) {
        pthread_t thread;
        free(inherited);
        pthread_create(&thread, NULL, churn, NULL);
        pthread_join(thread, NULL);
        leak();
    } else if (!strcmp(chosen, "faults")) {
        fault();
    } else if (!strcmp(chosen, "observe")) {
        observe();
    } else {
        if (!strcmp(chosen, "flood")) flood();
        gather(inherited);
        gather(fixed);
    }
    return 0;
}
#endif
