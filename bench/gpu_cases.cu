// Situations on a real GPU whose right answer is known: gpu_cases CASE. Each launches `spin` LAUNCHES times.
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>
#include <string>
#include <unistd.h>

constexpr int LAUNCHES = 100;
constexpr unsigned long long MILLISECOND = 1000000;

__global__ void spin(unsigned long long nanoseconds) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do {
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    } while (now - start < nanoseconds);
}

static void launch_all(cudaStream_t stream = nullptr) {
    for (int i = 0; i < LAUNCHES; i++) spin<<<1, 1, 0, stream>>>(MILLISECOND);
}

// The host asks whether the device has finished, and never waits for it.
static void poll() {
    cudaEvent_t done;
    cudaEventCreate(&done);
    launch_all();
    cudaEventRecord(done);
    while (cudaEventQuery(done) == cudaErrorNotReady && cudaStreamQuery(nullptr) == cudaErrorNotReady) usleep(100);
    for (int i = 0; i < 100; i++) cudaEventQuery(done), cudaStreamQuery(nullptr);
}

static void upload_again() {
    static float host[1 << 18];
    float *weights;
    cudaMalloc(&weights, sizeof host);
    for (int i = 0; i < 10; i++) cudaMemcpy(weights, host, sizeof host, cudaMemcpyHostToDevice);
}

int main(int, char **arguments) {
    const std::string name = arguments[1];
    if (name == "early-range") nvtxRangePushA("before cuInit");
    if (name == "poll") {
        poll();
        return 0;
    }
    if (name == "upload") upload_again();
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    launch_all(stream);
    cudaStreamSynchronize(stream);
    if (name == "early-range") nvtxRangePop();
    if (name == "kill-while-busy") {
        // A kernel that still runs holds back the records before it.
        launch_all(stream);
        spin<<<1, 1, 0, stream>>>(3000 * MILLISECOND);
        usleep(1500000);
        raise(SIGKILL);
    }
    if (name == "_exit") _exit(0);
    if (name == "abort") abort();
    if (name == "kill") raise(SIGKILL);
    return cudaGetLastError() != cudaSuccess;
}
