/* Prints the nanoseconds of CPU time that one malloc and free of so many bytes take, at best: `pairs BYTES COUNT`. */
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

/* Eight frames deep, with those of libc and `main`. */
#define LEVEL(name, next) \
    __attribute__((noinline)) static void name(size_t bytes, long count) { next; kept = NULL; }
LEVEL(fourth, for (long i = 0; i < count; i++) free(kept = malloc(bytes)))
LEVEL(third, fourth(bytes, count))
LEVEL(second, third(bytes, count))
LEVEL(first, second(bytes, count))

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    long bytes = atol(argv[1]), count = atol(argv[2]);
    double best = 1e9;
    for (int round = 0; round < 10; round++) {
        double start = now();
        first(bytes, count);
        double each = (now() - start) / count;
        best = each < best ? each : best;
        /* So that the recorder empties the ring, and no record is merely dropped. */
        usleep(30000);
    }
    printf("%.2f\n", best);
}
