// Uses CPU time in the way that its argument names, and prints how many nanoseconds of it each process used.
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile int done, handled;

static long cpu_time(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

static void *burn(void *microseconds) {
    long end = cpu_time(CLOCK_THREAD_CPUTIME_ID) + (long)microseconds * 1000;
    // Reading this clock lets the scheduler preempt between ticks, so a long burn does it seldom.
    long rounds = (long)microseconds * 100;
    errno = EDOM;
    while (cpu_time(CLOCK_THREAD_CPUTIME_ID) < end) {
        for (volatile long i = 0; i < rounds; i++) {}
    }
    assert(errno == EDOM);
    return NULL;
}

static void *burn_and_exit(void *microseconds) { pthread_exit(burn(microseconds)); }

static void *sleep_repeatedly(void *unused) {
    while (!done) {
        for (volatile int i = 0; i < 100000; i++) {}
        assert(poll(NULL, 0, 1) == 0);
    }
    return unused;
}

static void run_thread(void *(*routine)(void *), long argument) {
    pthread_t thread;
    assert(pthread_create(&thread, NULL, routine, (void *)argument) == 0 && pthread_join(thread, NULL) == 0);
}

static void report(void) {
    printf("%d %ld\n", getpid(), cpu_time(CLOCK_PROCESS_CPUTIME_ID));
    fflush(stdout);
}

static void count(int number) { handled += number == SIGURG; }

static void workers(void) {
    pthread_t sleeper;
    pthread_create(&sleeper, NULL, sleep_repeatedly, NULL);
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    run_thread(burn_and_exit, 600000);
    done = 1;
    pthread_join(sleeper, NULL);
}

static void children(char *self) {
    if (fork() == 0) {
        burn((void *)200000);
        report();
        _exit(0);
    }
    if (fork() == 0) {
        burn((void *)100000);
        execv(self, (char *[]){self, "burn", NULL});
    }
    while (wait(NULL) > 0) {}
}

static void large_forks(void) {
    size_t size = 1L << 30;
    volatile char *memory = malloc(size);
    for (size_t i = 0; i < size; i += 4096) memory[i] = 1;
    for (int i = 0; i < 20; i++) {
        if (fork() == 0) _exit(0);
        assert(wait(NULL) > 0);
    }
}

static void handlers(void) {
    signal(SIGPROF, count);
    signal(SIGVTALRM, count);
    assert(signal(SIGURG, SIG_IGN) == SIG_DFL);
    burn((void *)100000);
    struct sigaction own = {.sa_handler = count}, previous;
    assert(sigaction(SIGURG, &own, &previous) == 0 && previous.sa_handler == SIG_IGN);
    burn((void *)100000);
    raise(SIGURG);
    assert(handled == 1);
}

static void serve(void) {
    for (puts("ready"); fflush(stdout), getchar() != EOF; puts("done")) burn((void *)100000);
    exit(0);
}

int main(int count, char **arguments) {
    assert(count == 2);
    const char *mode = arguments[1];
    if (!strcmp(mode, "burn")) burn((void *)200000);
    if (!strcmp(mode, "workers")) workers();
    if (!strcmp(mode, "children")) children(arguments[0]);
    if (!strcmp(mode, "large-forks")) large_forks();
    if (!strcmp(mode, "handlers")) handlers();
    if (!strcmp(mode, "serve")) serve();
    for (int i = 0; !strcmp(mode, "short") && i < 2000; i++) run_thread(burn, 700);
    report();
}
