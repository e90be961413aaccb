/* A program for the double in cupti.c. */
#include <cuda.h>
#include <nvtx3/nvToolsExt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define STEP __attribute__((noipa)) static void
#define KEEP_FRAME __asm__ volatile("")

enum { ROUNDS = 10, BYTES = 4096 };

static CUdeviceptr weights, scratch;
static char host[BYTES];

STEP prepare(void) {
    CUmodule module;
    for (int i = 0; i < 2; i++) cuModuleLoadData(&module, ".version 8.0\n");
    cuMemAlloc(&weights, BYTES);
    cuMemAlloc(&scratch, 4 * BYTES);
    cuMemsetD8(scratch, 0, 512);
    cuMemcpyPeer(scratch, NULL, weights, NULL, 256);
    KEEP_FRAME;
}

STEP forward(void) {
    cuMemcpyHtoD(weights, host, BYTES);
    cuLaunchKernel((CUfunction) "_ZN3net6matmulILi4EEEvPf", 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
    KEEP_FRAME;
}

STEP replay(void) {
    cuGraphLaunch(NULL, NULL);
    KEEP_FRAME;
}

int main(void) {
    if (cuInit(0) != CUDA_SUCCESS) return 1;
    prepare();
    for (int round = 0; round < ROUNDS; round++) {
        nvtxRangePushA("step");
        forward();
        cuStreamQuery(NULL);
        cuStreamSynchronize(NULL);
        nvtxRangePop();
    }
    for (int round = 0; round < ROUNDS; round++) replay();
    cuStreamSynchronize(NULL);
    cuMemcpyDtoH(host, scratch, 128);
    cuMemFree(scratch);
    for (volatile int i = 0; i < 30000000; i++) continue;
    puts("done");
    fflush(stdout);
    if (getenv("END_BY_EXIT")) _exit(0);
    if (getenv("END_BY_KILL")) raise(SIGKILL);
    return 0;
}
