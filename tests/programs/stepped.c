/* Native frames of every kind for the stepper: pushed registers, alloca, a realigned stack, lazy binding, a callback
   from libc, and assembly without unwind information. */
#include <alloca.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FRAME __attribute__((noipa))

void Java_Stepped_start(void), Java_Stepped_stop(void), bare(void);
static volatile int sink, size = 40;

FRAME void inner(void) {
    _Alignas(64) volatile char aligned[128];
    aligned[0] = 1;
    sink += aligned[0];
}

__asm__(".text; .type bare, @function; bare: push %rbx; sub $32, %rsp; call inner; add $32, %rsp; pop %rbx; ret;"
        ".size bare, . - bare");

FRAME int middle(const void *one, const void *other) {
    char *scratch = alloca(size);
    memset(scratch, 0, size);
    bare();
    return *(const int *)one - *(const int *)other + scratch[sink & 1];
}

FRAME void outer(void) {
    int keys[] = {2, 1};
    qsort(keys, 2, sizeof *keys, middle);
    sink += keys[0];
}

int main(void) {
    Java_Stepped_start();
    outer();
    Java_Stepped_stop();
    puts("ready");
    fflush(stdout);
    return getchar() != EOF;
}
