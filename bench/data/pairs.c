/* `pairs BYTES COUNT` prints the nanoseconds that glibc's malloc and free take at best, and how many more they take
   through whatever is preloaded. The two ways take turns, since the machine's speed drifts. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static void *volatile kept;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

/* glibc's own names for the two, which nothing replaces. */
void *__libc_malloc(size_t);
void __libc_free(void *);

/* Eight frames deep, with those of libc and `main`. */
#define LEVEL(name, next) \
    __attribute__((noinline)) static void name(size_t bytes, long count, int bare) { next; kept = NULL; }
LEVEL(hooked, (void)bare; for (long i = 0; i < count; i++) free(kept = malloc(bytes)))
LEVEL(unhooked, (void)bare; for (long i = 0; i < count; i++) __libc_free(kept = __libc_malloc(bytes)))
LEVEL(third, (bare ? unhooked : hooked)(bytes, count, bare))
LEVEL(second, third(bytes, count, bare))
LEVEL(first, second(bytes, count, bare))

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    long bytes = atol(argv[1]), count = atol(argv[2]);
    double best[2] = {1e9, 1e9};
    for (int round = 0; round < 400; round++) {
        double start = now();
        first(bytes, count, round % 2);
        double each = (now() - start) / count;
        best[round % 2] = each < best[round % 2] ? each : best[round % 2];
        /* So that the recorder empties the ring, and no record is merely dropped. */
        if (round % 4 == 3) usleep(10000);
    }
    printf("%.2f %.2f\n", best[1], best[0] - best[1]);
}
