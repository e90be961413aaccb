/* Spends 3 and 7 tenths of its CPU time in two functions, and with an argument one tenth more in the first. */
#include <time.h>

#define FRAME __attribute__((noipa)) static

static volatile unsigned long sink;

static long microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000L + now.tv_nsec / 1000;
}

/* The clock is read seldom, since its cost differs from run to run. What a turn takes too long is taken off the next. */
FRAME void spin(long *owed, long duration) {
    long end = microseconds() + *owed + duration;
    while ((*owed = end - microseconds()) > 0)
        for (int i = 0; i < 1000000; i++) sink += i;
}

/* Each ends by touching `sink`, so that its last call is no tail call. */
FRAME void parse(long duration) { static long owed; spin(&owed, duration); sink++; }
FRAME void render(long duration) { static long owed; spin(&owed, duration); sink++; }

int main(int argc, char **argv) {
    (void)argv;
    for (int round = 0; round < 20; round++) {
        parse(argc > 1 ? 8000 : 6000);
        render(14000);
    }
    return 0;
}
