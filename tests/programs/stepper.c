/* Single-steps the calling thread with the trap flag, and writes its registers and stack at every instruction. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <ucontext.h>
#include <unistd.h>

enum { TRAP_FLAG = 0x100, MAX_STEPS = 8000 };

static int samples, steps;
static char *stack_end;
static volatile sig_atomic_t stopping;

static void on_step(int number, siginfo_t *info, void *context) {
    static const int DWARF_ORDER[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
                                      REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs, header[18];
    char *sp = (char *)registers[REG_RSP];
    for (int i = 0; i < 17; i++) header[i] = registers[DWARF_ORDER[i]];
    header[17] = stack_end - sp;
    if (write(samples, header, sizeof header) < 0 || write(samples, sp, header[17]) < 0) abort();
    if (stopping || ++steps == MAX_STEPS) registers[REG_EFL] &= ~TRAP_FLAG;
    (void)number, (void)info;
}

void Java_Stepped_start(void) {
    pthread_attr_t attributes;
    void *stack;
    size_t size;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &stack, &size);
    stack_end = (char *)stack + size;
    stopping = 0;
    samples = open(getenv("SAMPLES"), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | TRAP_FLAG);
}

void Java_Stepped_stop(void) { stopping = 1; }
