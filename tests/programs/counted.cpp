// For -finstrument-functions. It prints lines of `truth PATH COUNT`, in which the path is how the contexts of those
// calls end. With an argument it then crashes.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile long sink;
static jmp_buf landing;

namespace geo {
struct Square {
    // Inlined functions have the hooks too.
    __attribute__((always_inline)) long area() const { return side * side; }
    long side;
};
}  // namespace geo

extern "C" {
#define CALLED __attribute__((noinline))

CALLED long fib(long n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }

// Its frame is larger than those that a jump leaves behind.
CALLED void after() {
    volatile char room[512];
    room[sink & 1] = 0;
    (void)room;
}

CALLED void leave(int depth, bool throws) {
    if (depth > 0) leave(depth - 1, throws);
    if (depth == 0 && throws) throw depth;
    if (depth == 0) longjmp(landing, 1);
    sink = depth;
}

CALLED void jumps() {
    if (!setjmp(landing)) leave(2, false);
    if (!setjmp(landing)) leave(2, false);
    after();
}

CALLED void catches() {
    try {
        leave(2, true);
    } catch (int) {
        after();
    }
}

CALLED void on_signal(int) { after(); }

CALLED void *worker(void *) {
    pthread_setname_np(pthread_self(), "worker");
    sink = fib(20);
    return nullptr;
}

CALLED void forks() {
    if (fork() == 0) {
        after();
        _exit(0);
    }
    wait(nullptr);
}
}

int main(int count, char **) {
    signal(SIGUSR1, on_signal);
    for (int round = 0; round < 100; round++) {
        jumps();
        catches();
        raise(SIGUSR1);
        sink = geo::Square{round}.area();
    }
    pthread_t threads[3];
    for (pthread_t &thread : threads) pthread_create(&thread, nullptr, worker, nullptr);
    for (pthread_t thread : threads) pthread_join(thread, nullptr);
    forks();
    puts("truth main;jumps;after 100\ntruth main;jumps;leave 200\ntruth main;catches;after 100\ntruth leave 900");
    puts("truth main;on_signal;after 100\ntruth main;geo::Square::area 100\ntruth worker;fib 3\ntruth fib 65673");
    puts("truth main;forks;after 1\ntruth forks 1\ntruth main 1");
    fflush(stdout);
    if (count > 1) raise(SIGKILL);
}
