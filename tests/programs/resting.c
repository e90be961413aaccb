// With $SECRET on its stack, computes for a moment in a thread and then waits for the end of its input.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static volatile long *volatile cells;

__attribute__((noipa)) static void *compute(void *unused) {
    while (clock() < CLOCKS_PER_SEC / 8)
        for (long round = 0; round < 1000000; round++) cells[round * 521 % (1 << 20)]++;
    return unused;
}

__attribute__((noipa)) static int rest(char *buffer) {
    while (read(0, buffer, 1) > 0) {}
    return 0;
}

int main(void) {
    char secret[64];
    snprintf(secret, sizeof secret, " %s", getenv("SECRET") ? getenv("SECRET") : "");
    cells = calloc(1 << 20, sizeof *cells);
    puts(getenv("JAVA_TOOL_OPTIONS") ? getenv("JAVA_TOOL_OPTIONS") : "ready");
    fflush(stdout);
    pthread_t thread;
    if (pthread_create(&thread, NULL, compute, NULL) || pthread_join(thread, NULL)) return 1;
    exit(rest(secret));
}
