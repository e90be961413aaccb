/* One small program for each way in which a profiler can go wrong. The first argument picks one. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))

static volatile unsigned long sink;
static volatile sig_atomic_t signals;
static long amount;

static long cpu_millis(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

FRAME void burn(long millis) {
    for (long end = cpu_millis() + millis; cpu_millis() < end;)
        for (int i = 0; i < 100000; i++) sink += i;
}

static void say(const char *line) {
    puts(line);
    fflush(stdout);
}

static void count_signal(int number) { signals += number > 0; }

/* Spins with neither unwind information nor a way out that could be read from its code. */
void lost_frame(void);
__asm__(".text; .type lost_frame, @function; lost_frame: push %rbp; push %rbx; mov %rsp, %rbx; not %rbx; xor %ebp, %ebp;"
        "mov $400000000, %ecx; 1: dec %ecx; jnz 1b; not %rbx; mov %rbx, %rsp; pop %rbx; pop %rbp; ret;"
        ".size lost_frame, . - lost_frame");

FRAME void unwalkable(void) {
    burn(200);
    lost_frame();
    sink++;
}

static void *burst_thread(void *number) {
    char name[16];
    snprintf(name, sizeof name, "burst-%d", (unsigned char)(long)number);
    pthread_setname_np(pthread_self(), name);
    burn(10);
    return NULL;
}

FRAME void burst(void) {
    pthread_t threads[200];
    for (long i = 0; i < 200; i++) pthread_create(&threads[i], NULL, burst_thread, (void *)i);
    for (int i = 0; i < 200; i++) pthread_join(threads[i], NULL);
}

FRAME void descend(long frames) {
    if (frames > 0) descend(frames - 1); else burn(400);
    sink++;
}

FRAME void recurse(void) {
    descend(amount);
    sink++;
}

FRAME void over_array(void) {
    volatile char array[200000];
    for (size_t i = 0; i < sizeof array; i += 512) array[i] = 1;
    burn(600);
    sink += array[0];
}

FRAME void big_frame(void) {
    over_array();
    sink++;
}

FRAME void ignored_signals(void) {
    signal(SIGUSR1, SIG_IGN);
    pid_t parent = getpid();
    if (fork() == 0) {
        for (int i = 0; i < 20; i++, usleep(10000)) kill(parent, SIGUSR1), kill(parent, SIGWINCH);
        _exit(0);
    }
    struct epoll_event event;
    say(epoll_wait(epoll_create1(0), &event, 1, 400) == 0 ? "timed out" : strerror(errno));
}

FRAME void forks(void) {
    size_t size = 1 << 30;
    memset(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, size);
    for (int i = 0; i < 20; i++) {
        if (fork() == 0) _exit(0);
        wait(NULL);
    }
    say("forked");
}

FRAME void own_handlers(void) {
    burn(100);
    signal(SIGPROF, count_signal);
    signal(SIGVTALRM, count_signal);
    burn(300);
    raise(SIGPROF);
    printf("%d signals\n", signals);
}

static void burn_in_handler(int number) {
    burn(300);
    sink += number;
}

FRAME void handler(void) {
    signal(SIGUSR2, burn_in_handler);
    raise(SIGUSR2);
    sink++;
}

FRAME void in_kernel(void) {
    static char buffer[1 << 20];
    int zero = open("/dev/zero", O_RDONLY);
    /* Reading the clock is a system call too, so it must be rare. */
    for (long end = cpu_millis() + 800; cpu_millis() < end;)
        for (int i = 0; i < 100; i++) sink += read(zero, buffer, sizeof buffer);
}

FRAME void touch_pages(void) {
    size_t size = 20000 * 4096L;
    volatile char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)pages, size, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < size; i += 4096) pages[i] = 1;
}

/* Burns until its standard input has a line or ends, and then says how many signals it got.
   With an argument, it survives SIGTERM too. */
FRAME void serve(void) {
    char line;
    for (int number = 1; number < 32; number++)
        if (number != SIGTERM || amount) signal(number, count_signal);
    fcntl(0, F_SETFL, O_NONBLOCK);
    say("ready");
    while (read(0, &line, 1) < 0) burn(5);
    printf("%d signals\n", signals);
}

/* Burns for a fixed time after each line, and says so. */
FRAME void on_request(void) {
    for (say("ready"); getchar() != EOF; say("done")) burn(amount);
}

FRAME void doze(void) {
    usleep(400000);
    burn(200);
}

static void *serve_alone(void *unused) {
    serve();
    exit(unused != NULL);
}

/* The main thread leaves, and another serves. */
FRAME void leaderless(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, serve_alone, NULL);
    pthread_exit(NULL);
}

FRAME void burn_on_alternate_stack(int number) {
    burn(20);
    sink += number;
}

FRAME void alternate_stack(void) {
    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = burn_on_alternate_stack, .sa_flags = SA_ONSTACK}, NULL);
    for (int round = 0; round < 25; round++) raise(SIGUSR1);
    sink++;
}

/* After each line it works and sleeps in turn for a second, and says so. */
FRAME void fitful(void) {
    for (say("ready"); getchar() != EOF; say("done"))
        for (int round = 0; round < 50; round++) burn(10), usleep(10000);
}

int main(int count, char **words) {
#define TRAP(name) {#name, name}
    struct { const char *name; void (*run)(void); } traps[] = {
        TRAP(unwalkable), TRAP(burst),   TRAP(recurse),   TRAP(big_frame),   TRAP(ignored_signals), TRAP(forks), TRAP(own_handlers),
        TRAP(handler),    TRAP(in_kernel), TRAP(touch_pages), TRAP(serve), TRAP(on_request), TRAP(doze),
        TRAP(leaderless), TRAP(alternate_stack), TRAP(fitful),
    };
    amount = count > 2 ? atol(words[2]) : 0;
    for (size_t i = 0; i < sizeof traps / sizeof *traps; i++)
        if (count > 1 && !strcmp(words[1], traps[i].name)) return traps[i].run(), 0;
    return 2;
}
