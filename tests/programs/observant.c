/* Prints parts of its own state that a profiler inside the process could change. The argument picks one. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fenv.h>
#include <libintl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void *volatile block;
static volatile long sink;

__attribute__((no_instrument_function)) static void spin(long millis) {
    for (clock_t end = clock() + millis * (CLOCKS_PER_SEC / 1000); clock() < end;)
        for (int i = 0; i < 100000; i++) sink += i;
}

/* Enough to be sampled by every source, without floating-point arithmetic. */
__attribute__((noipa)) static void work(long millis) {
    for (int shift = 4; shift < 26; shift++) free(block = malloc(1L << shift));
    spin(millis);
    sink++;
}

static void float_flags(void) {
    feclearexcept(FE_ALL_EXCEPT);
    work(20);
    printf("raised %#x\n", fetestexcept(FE_ALL_EXCEPT));
}

static void float_traps(void) {
    feenableexcept(FE_ALL_EXCEPT);
    work(20);
    printf("trapping %#x\n", fegetexcept());
}

static void *nothing(void *unused) { return unused; }

static void loader_error(void) {
    printf("at first: %s\n", dlerror() ? "an error" : "none");
    dlopen("/no/such/library", RTLD_NOW);
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_create(&thread, &attributes, nothing, NULL);
    pthread_join(thread, NULL);
    work(20);
    printf("then: %s\n", dlerror());
}

/* As libraries' constructors do, this makes the process's first allocation under a lock of libc's. */
__attribute__((no_instrument_function)) static void bind_early(void) { bindtextdomain("early", "/early"); }
__attribute__((section(".preinit_array"), used)) static void (*const before_constructors)(void) = bind_early;

static void translations(void) {
    alarm(60);
    printf("%s %s\n", bindtextdomain("early", NULL), bindtextdomain("late", "/late"));
}

static void ignore(int number) { (void)number; }

__attribute__((noipa)) static void signal_waits(void) {
    sigset_t all, none, pending;
    sigfillset(&all);
    sigemptyset(&none);
    sigprocmask(SIG_BLOCK, &all, NULL);
    const struct timespec instant = {.tv_nsec = 1000000};
    struct signalfd_siginfo details;
    struct epoll_event event;
    int number;

    work(200);
    sigprocmask(SIG_BLOCK, NULL, &pending);
    printf("blocked %d\n", sigismember(&pending, SIGURG));
    sigpending(&pending);
    printf("pending %d\n", sigismember(&pending, SIGURG));
    printf("signalfd %zd\n", read(signalfd(-1, &all, SFD_NONBLOCK), &details, sizeof details));
    printf("ppoll %d\n", ppoll(NULL, 0, &instant, &none));
    printf("pselect %d\n", pselect(0, NULL, NULL, NULL, &instant, &none));
    printf("epoll_pwait %d\n", epoll_pwait(epoll_create1(0), &event, 1, 1, &none));
    signal(SIGALRM, ignore);
    ualarm(20000, 0);
    sigsuspend(&none);
    printf("sigsuspend came early: %d\n", ualarm(0, 0) != 0);
    printf("sigtimedwait %d\n", sigtimedwait(&all, NULL, &instant));
    work(30);
    raise(SIGRTMIN);
    sigwait(&all, &number);
    printf("sigwait %d\n", number);
}

__attribute__((no_instrument_function)) static void spin_in_handler(int number) { spin(50), sink += number; }

static void small_signal_stack(void) {
    const size_t page = sysconf(_SC_PAGESIZE), size = 8192;
    char *guard = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(guard, page, PROT_NONE);
    const struct sigaction action = {.sa_handler = spin_in_handler, .sa_flags = SA_ONSTACK};
    /* Binds what the handler calls, which would take the loader more stack than there is. */
    work(1);
    sigaction(SIGUSR1, &action, NULL);
    printf("set %d\n", sigaltstack(&(stack_t){.ss_sp = guard + page, .ss_size = size}, NULL));
    sigaction(SIGUSR2, &action, NULL);
    raise(SIGUSR1);
    raise(SIGUSR2);
}

__attribute__((noipa)) static void sandbox(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_socket, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_process_vm_readv, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
    };
    work(150);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof rules / sizeof *rules, rules})) exit(1);
    pid_t child = fork();
    work(30);
    if (child == 0) exit(0);
    int status;
    waitpid(child, &status, 0);
    printf("child's status %d\n", status);
}

int main(int count, char **words) {
#define QUESTION(name) {#name, name}
    struct { const char *name; void (*ask)(void); } questions[] = {
        QUESTION(float_flags),  QUESTION(float_traps),        QUESTION(loader_error),
        QUESTION(signal_waits), QUESTION(small_signal_stack), QUESTION(sandbox),
        QUESTION(translations),
    };
    for (size_t i = 0; i < sizeof questions / sizeof *questions; i++)
        if (count > 1 && !strcmp(words[1], questions[i].name)) return questions[i].ask(), 0;
    return 2;
}
