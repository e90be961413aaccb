// The C workload of calls.py: fib ROUNDS THREADS N. It prints the elapsed nanoseconds of every round on a line.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define MOST_THREADS 64

__attribute__((noinline)) long fib(long n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }

static void *run(void *n) { return (void *)fib((long)n); }

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

int main(int count, char **words) {
    if (count != 4 || atoi(words[2]) > MOST_THREADS) return 2;
    pthread_t threads[MOST_THREADS];
    for (int round = atoi(words[1]); round > 0; round--) {
        long start = now();
        for (int i = 0; i < atoi(words[2]); i++) pthread_create(&threads[i], NULL, run, (void *)atol(words[3]));
        for (int i = 0; i < atoi(words[2]); i++) pthread_join(threads[i], NULL);
        printf("%ld\n", now() - start);
    }
}
