/* OpenMP with two threads: `teams serial|parallel [SECONDS]` says who initialises the field. `teams all` goes on to a
 * falsely shared line, and to a region in which one thread waits for the other. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))

enum { WORDS = 1 << 22, HALF = WORDS / 2 };

static _Alignas(64) volatile long counters[2];

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

NOINLINE static void initialise(long *field, int threads) {
#pragma omp parallel for num_threads(threads) schedule(static)
    for (long i = 0; i < WORDS; i += 512) field[i] = 2;
}

/* Each thread reads its own half. */
NOINLINE static long relax(const long *field, double seconds) {
    long sum = 0;
#pragma omp parallel num_threads(2) reduction(+ : sum)
    {
        const long *own = field + omp_get_thread_num() * HALF;
        for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
            for (int step = 0; step < 20000; step++) sum = (sum * 1664525 + 1013904223 + own[sum % HALF]) & 0xffffffff;
    }
    return sum;
}

NOINLINE static void count(double seconds) {
#pragma omp parallel num_threads(2)
    {
        volatile long *own = &counters[omp_get_thread_num()];
        for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
            for (int step = 0; step < 20000; step++) __atomic_fetch_add(own, 1, __ATOMIC_RELAXED);
    }
}

NOINLINE static void lopsided(double seconds) {
#pragma omp parallel num_threads(2)
    for (double end = cpu_seconds() + seconds * omp_get_thread_num(); cpu_seconds() < end;)
        for (volatile int step = 0; step < 20000;) step++;
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    long *field = calloc(WORDS, sizeof *field);
    initialise(field, strcmp(argv[1], "parallel") ? 1 : 2);
    long sum = relax(field, argc > 2 ? atof(argv[2]) : 0.4);
    if (!strcmp(argv[1], "all")) {
        count(0.4);
        lopsided(0.3);
    }
    return sum == 7;
}
