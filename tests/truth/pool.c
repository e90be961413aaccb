// pool THREADS ROUNDS STEPS: many threads that each do little, and one that does as much as all of them. Each round
// takes 100 ms. It waits for a line of input first, and prints the CPU time of both sides by its own clock.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { ROUND_MICROSECONDS = 100000 };

static long threads, rounds, steps;
static atomic_long pool_time, solo_time;
static pthread_barrier_t start, end;

#define WORK(name) \
    __attribute__((noipa)) static void name(long count) { \
        for (unsigned long i = 0, x = 1; i < (unsigned long)count; i++) __asm__ volatile("imul %0, %0" : "+r"(x)); \
    }
WORK(pool_work)
WORK(solo_work)

static long cpu_time(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void *run(void *argument) {
    long number = (long)argument, is_solo = number == threads;
    pthread_barrier_wait(&start);
    usleep(ROUND_MICROSECONDS + number * ROUND_MICROSECONDS / threads);
    for (long round = 0; round < rounds; round++) {
        long before = cpu_time();
        is_solo ? solo_work(steps * threads) : pool_work(steps);
        *(is_solo ? &solo_time : &pool_time) += cpu_time() - before;
        usleep(ROUND_MICROSECONDS);
    }
    pthread_barrier_wait(&end);
    return NULL;
}

int main(int count, char **arguments) {
    if (count != 4) return 2;
    threads = atol(arguments[1]), rounds = atol(arguments[2]), steps = atol(arguments[3]);
    pthread_barrier_init(&start, NULL, threads + 2);
    pthread_barrier_init(&end, NULL, threads + 2);
    pthread_t thread;
    for (long number = 0; number <= threads; number++) pthread_create(&thread, NULL, run, (void *)number);
    puts("ready");
    fflush(stdout);
    getchar();
    pthread_barrier_wait(&start);
    pthread_barrier_wait(&end);
    printf("%ld %ld\n", pool_time, solo_time);
}
