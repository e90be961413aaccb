// Throws, allocates, loads libraries, starts threads, forks and runs kernels, and rests for as many milliseconds as its
// argument says after each round. It answers each line of input once every kind of work has had another round with the
// result of its first, and prints those results when its input ends.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#ifdef WITH_OPENCL
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

static long run_kernels() {
    static cl_command_queue queue;
    static cl_kernel kernel;
    static cl_context context = [] {
        const char *source = "kernel void grow(global int *v) { v[get_global_id(0)] += get_global_id(0); }";
        cl_platform_id platform;
        cl_device_id device;
        if (clGetPlatformIDs(1, &platform, nullptr) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr)) abort();
        cl_context made = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
        cl_program program = clCreateProgramWithSource(made, 1, &source, nullptr, nullptr);
        if (clBuildProgram(program, 1, &device, "", nullptr, nullptr)) abort();
        queue = clCreateCommandQueue(made, device, 0, nullptr);
        kernel = clCreateKernel(program, "grow", nullptr);
        return made;
    }();
    std::vector<int> values(256, 1);
    size_t count = values.size(), bytes = count * sizeof(int);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, nullptr, nullptr);
    clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, bytes, values.data(), 0, nullptr, nullptr);
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    for (int i = 0; i < 20; i++) clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &count, nullptr, 0, nullptr, nullptr);
    clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, bytes, values.data(), 0, nullptr, nullptr);
    clReleaseMemObject(buffer);
    return values.back();
}
#endif

[[gnu::noinline]] static long descend(int depth) {
    std::string held(40 + depth, 'x');
    if (depth == 0) throw std::runtime_error(held);
    return descend(depth - 1) + 1;
}

static long throw_and_allocate() {
    std::map<long, std::vector<char>> blocks;
    long sum = 0;
    for (long i = 0; i < 60; i++) {
        try {
            blocks[i * 7919 % 31].assign(i * i * 40 + 1, char(i));
            descend(int(i));
        } catch (const std::runtime_error &error) {
            sum += error.what()[0] + blocks.rbegin()->second.back();
        }
    }
    return sum;
}

static long load_a_library() {
    long sum = 0;
    std::thread([&sum] {
        void *library = dlopen("libz.so.1", RTLD_NOW);
        auto checksum = reinterpret_cast<unsigned long (*)(unsigned long, const char *, unsigned)>(dlsym(library, "crc32"));
        std::string text(1 << 19, 'y');
        sum = long(checksum(0, text.data(), unsigned(text.size())));
        dlclose(library);
    }).join();
    return sum;
}

static long fork_twice() {
    long sum = 0;
    usleep(50000);
    for (bool execs : {false, true}) {
        pid_t child = fork();
        if (child == 0 && execs) execl("/bin/sh", "sh", "-c", "exit 5", nullptr);
        if (child == 0) _exit(malloc(100000) ? 3 : 4);
        int status;
        if (waitpid(child, &status, 0) != child) return -1;
        sum += status;
    }
    return sum;
}

static long (*const KINDS[])() = {
    throw_and_allocate, load_a_library, fork_twice,
#ifdef WITH_OPENCL
    run_kernels,
#endif
};
constexpr size_t COUNT = sizeof KINDS / sizeof *KINDS;
static std::atomic<long> rounds[COUNT];
static std::atomic<bool> is_over;

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    setlinebuf(stdout);
    long results[COUNT], rest = atol(argv[1]);
    std::vector<std::thread> threads;
    for (size_t kind = 0; kind < COUNT; kind++) results[kind] = KINDS[kind]();
    for (size_t kind = 0; kind < COUNT; kind++) {
        threads.emplace_back([&, kind] {
            for (; !is_over; rounds[kind]++) {
                if (KINDS[kind]() != results[kind]) _exit(printf("result %zu changed\n", kind) > 0);
                usleep(useconds_t(rest * 1000));
            }
        });
    }
    puts("ready");
    for (char line[8]; fgets(line, sizeof line, stdin); puts("alive")) {
        for (auto &count : rounds) {
            for (long before = count; count == before;) usleep(1000);
        }
    }
    is_over = true;
    for (size_t kind = 0; kind < COUNT; kind++) {
        threads[kind].join();
        printf("%ld\n", results[kind]);
    }
    return 7;
}
