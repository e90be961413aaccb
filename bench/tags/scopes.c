/* Prints the nanoseconds of a step that is bare, inside a scope, and between two readings of the clock. */
#include <stdio.h>
#include <time.h>

#include "ascribe_tags.h"

enum { STEPS = 2000000 };
static volatile long sink;

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(void) {
    ascribe_tag tag = ascribe_define(ASCRIBE_ROOT, "operator", "step");
    long start = now();
    for (long step = 0; step < STEPS; step++) sink = step;
    long bare = now();
    for (long step = 0; step < STEPS; step++) {
        ASCRIBE_SCOPE(tag);
        sink = step;
    }
    long scoped = now();
    for (long step = 0; step < STEPS; step++) {
        long before = now();
        sink = step;
        sink = now() - before;
    }
    printf("%f %f %f\n", (double)(bare - start) / STEPS, (double)(scoped - bare) / STEPS, (double)(now() - scoped) / STEPS);
}
