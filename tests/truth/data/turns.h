/* Works on one variable at a time, in short turns, and prints `truth NAME SHARE` by the thread's own CPU clock. */
#pragma once
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))

struct turn {
    const char *name;
    void (*work)(void);
    double share;
};

static volatile uint64_t sink;

static inline uint64_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return *state >> 33;
}

static inline double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* The time of a page's first write is the kernel's, so it is left out of the turns. */
static inline void *touched(void *memory, size_t bytes) {
    for (size_t offset = 0; offset < bytes; offset += 4096) ((volatile char *)memory)[offset] = 1;
    return memory;
}

NOINLINE static void take_turns(const struct turn *turns, size_t count, double seconds) {
    enum { ROUNDS = 8, MOST_TURNS = 16 };
    double spent[MOST_TURNS] = {0}, total = 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < count; i++) {
            double start = cpu_seconds(), now;
            do turns[i].work();
            while ((now = cpu_seconds()) - start < seconds * turns[i].share / ROUNDS);
            spent[i] += now - start;
            total += now - start;
        }
    }
    for (size_t i = 0; i < count; i++) printf("truth %s %.4f\n", turns[i].name, spent[i] / total);
}
