// For -finstrument-functions. Runs 3,000 short threads, four at a time, and then one more in a forked child.
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static void step(void) {}

static void *runner(void *unused) {
    step();
    step();
    return unused;
}

static void race(int count) {
    pthread_t threads[4];
    for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, runner, NULL);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

int main(void) {
    for (int round = 0; round < 750; round++) race(4);
    if (fork() == 0) {
        race(1);
        _exit(0);
    }
    wait(NULL);
    puts("truth runner 3001\ntruth runner;step 6002\ntruth main;race 751");
}
