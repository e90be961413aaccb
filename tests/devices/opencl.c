/* OpenCL programs that each show one behaviour: opencl CASE. They print what they know as `truth NAME VALUE`. */
#define _POSIX_C_SOURCE 200809L
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define STEP __attribute__((noipa)) static void
#define CHECK(call) check((call), #call)

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(cl_uint), TINY_KERNELS = 10000, COPIES = 100, ROUNDS = 30 };

static const char *SOURCE = "kernel void add(global uint *sum, global uint *term) {\n"
                            "    sum[get_global_id(0)] += term[get_global_id(0)];\n"
                            "}\n";

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_kernel add;
static cl_mem sum, term;
static cl_uint host[ITEMS], other[ITEMS];
static cl_int status;

static void check(cl_int result, const char *what) {
    if (result != CL_SUCCESS) {
        fprintf(stderr, "%s failed with %d\n", what, result);
        exit(1);
    }
}

static cl_mem buffer(cl_mem_flags flags, size_t bytes, void *from) {
    cl_mem made = clCreateBuffer(context, flags, bytes, from, &status);
    CHECK(status);
    return made;
}

static cl_program build(void) {
    cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, &status);
    CHECK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    return program;
}

STEP open_device(void) {
    cl_platform_id platform;
    if (clGetPlatformIDs(1, &platform, NULL) != CL_SUCCESS) {
        puts("no platform");
        exit(0);
    }
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    queue = clCreateCommandQueue(context, device, 0, &status);
    add = clCreateKernel(build(), "add", &status);
    sum = buffer(CL_MEM_READ_WRITE, BYTES, NULL);
    term = buffer(CL_MEM_READ_WRITE, BYTES, NULL);
    CHECK(clSetKernelArg(add, 0, sizeof sum, &sum));
    CHECK(clSetKernelArg(add, 1, sizeof term, &term));
}

static void launch(cl_command_queue on, cl_event after, cl_event *event) {
    const size_t one = 1;
    CHECK(clEnqueueNDRangeKernel(on, add, 1, NULL, &one, &one, after != NULL, after ? &after : NULL, event));
}

static void upload(cl_mem to, const cl_uint *from) {
    CHECK(clEnqueueWriteBuffer(queue, to, CL_TRUE, 0, BYTES, from, 0, NULL, NULL));
}

/* All that a program can ask of a queue and its events. */
STEP describe(cl_command_queue asked) {
    cl_ulong flags = 0, list[8] = {0}, times[3] = {0};
    size_t size = 0;
    cl_event event;
    cl_uint references = 0;
    printf("flags %d", clGetCommandQueueInfo(asked, CL_QUEUE_PROPERTIES, sizeof flags, &flags, NULL));
    printf(" %lu, list %d", flags, clGetCommandQueueInfo(asked, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &size));
    for (size_t i = 0; i < size / sizeof *list; i++) printf(" %lx", list[i]);
    printf(", short %d", clGetCommandQueueInfo(asked, CL_QUEUE_PROPERTIES, 1, &flags, NULL));
    cl_event gate = clCreateUserEvent(context, &status);
    launch(asked, gate, &event);
    CHECK(clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof references, &references, NULL));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clWaitForEvents(1, &event));
    const cl_profiling_info names[] = {CL_PROFILING_COMMAND_QUEUED, CL_PROFILING_COMMAND_START, CL_PROFILING_COMMAND_END};
    for (int i = 0; i < 3; i++) printf(", time %d", clGetEventProfilingInfo(event, names[i], 8, &times[i], NULL));
    printf(", references %u, in order %d\n", references, 0 < times[0] && times[0] <= times[1] && times[1] < times[2]);
}

STEP questions(void) {
    const cl_queue_properties lists[][3] = {
        {0}, {CL_QUEUE_PROPERTIES, 0, 0}, {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0}};
    describe(queue);
    describe(clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, &status));
    describe(clCreateCommandQueueWithProperties(context, device, NULL, &status));
    for (int i = 0; i < 3; i++) describe(clCreateCommandQueueWithProperties(context, device, lists[i], &status));
    clCreateCommandQueue(context, device, 1 << 20, &status);
    printf("errors %d", status);
    printf(" %d", clEnqueueWriteBuffer(queue, sum, CL_TRUE, 0, (size_t)1 << 40, host, 0, NULL, NULL));
    printf(" %d", clEnqueueNDRangeKernel(queue, add, 9, NULL, NULL, NULL, 0, NULL, NULL));
    printf(" %d %d", clWaitForEvents(0, NULL), clFinish(NULL));
    printf(", extensions %d", clGetExtensionFunctionAddress("clGetICDLoaderInfoOCLICD") != NULL);
    printf(" %d\n", clGetExtensionFunctionAddress("clNothingPOCL") != NULL);
}

/* Nothing can run until all is queued, so this never ends under a profiler that waits. */
STEP gated(void) {
    cl_event gate = clCreateUserEvent(context, &status);
    cl_mem large = buffer(CL_MEM_READ_WRITE, 1 << 20, NULL);
    void *bytes = calloc(1, 1 << 20);
    for (int i = 0; i < COPIES; i++) CHECK(clEnqueueWriteBuffer(queue, large, CL_FALSE, 0, 1 << 20, bytes, 1, &gate, NULL));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(queue));
    gate = clCreateUserEvent(context, &status);
    for (int i = 0; i < TINY_KERNELS / 10; i++) launch(queue, i == 0 ? gate : NULL, NULL);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    for (int i = TINY_KERNELS / 10; i < TINY_KERNELS; i++) {
        launch(queue, NULL, NULL);
        if (i % 500 == 499) CHECK(clFinish(queue));
    }
}

/* Each way to move bytes has a size of its own, a power of two. */
STEP transfers(void) {
    const size_t zero[3] = {0}, rectangle[3] = {4, 2, 1}, wide[3] = {8, 2, 1}, pixels[3] = {4, 2, 1};
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    const cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 4, .image_height = 2};
    cl_mem image = clCreateImage(context, 0, &format, &shape, NULL, &status);
    CHECK(status);
    char *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0);

    CHECK(clEnqueueWriteBuffer(queue, sum, CL_FALSE, 0, 4, host, 0, NULL, NULL));
    CHECK(clEnqueueWriteBufferRect(queue, sum, CL_TRUE, zero, zero, rectangle, 0, 0, 0, 0, host, 0, NULL, NULL));
    CHECK(clEnqueueWriteImage(queue, image, CL_TRUE, zero, pixels, 0, 0, host, 0, NULL, NULL));
    void *map = clEnqueueMapBuffer(queue, sum, CL_TRUE, CL_MAP_WRITE, 0, 64, 0, NULL, NULL, &status);
    CHECK(clEnqueueUnmapMemObject(queue, sum, map, 0, NULL, NULL));
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, shared + 8, host, 128, 0, NULL, NULL));
    cl_mem filled = buffer(CL_MEM_COPY_HOST_PTR, 256, host);
    printf("truth in %d\n", 4 + 8 + 32 + 64 + 128 + 256);

    CHECK(clEnqueueReadBuffer(queue, sum, CL_TRUE, 0, 4, other, 0, NULL, NULL));
    CHECK(clEnqueueReadBufferRect(queue, sum, CL_TRUE, zero, zero, wide, 0, 0, 0, 0, other, 0, NULL, NULL));
    CHECK(clEnqueueReadImage(queue, image, CL_TRUE, zero, pixels, 0, 0, other, 0, NULL, NULL));
    map = clEnqueueMapBuffer(queue, sum, CL_TRUE, CL_MAP_READ, 0, 512, 0, NULL, NULL, &status);
    CHECK(clEnqueueUnmapMemObject(queue, sum, map, 0, NULL, NULL));
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, other, shared, 1024, 0, NULL, NULL));
    printf("truth out %d\n", 64 + 4 + 16 + 32 + 512 + 1024);

    CHECK(clEnqueueCopyBuffer(queue, sum, term, 0, 0, 4, 0, NULL, NULL));
    CHECK(clEnqueueCopyBufferRect(queue, sum, term, zero, zero, rectangle, 0, 0, 0, 0, 0, NULL, NULL));
    CHECK(clEnqueueCopyImageToBuffer(queue, image, term, zero, pixels, 0, 0, NULL, NULL));
    printf("truth within %d\n", 4 + 8 + 32);

    CHECK(clEnqueueFillBuffer(queue, term, host, 4, 0, 2048, 0, NULL, NULL));
    printf("truth filled %d\n", 2048);
    CHECK(clFinish(queue));
    clSVMFree(context, shared);
    CHECK(clReleaseMemObject(filled));
    printf("truth peak %d\ntruth live %d\n", 3 * BYTES + 32 + 256, 2 * BYTES + 32);
}

/* The kernel adds to it, so these zeros are needed each time. */
STEP reset_sum(void) {
    static const cl_uint zeros[ITEMS];
    upload(sum, zeros);
    __asm__ volatile("");
}

/* The kernel only reads it, though nothing says const. */
STEP send_term(void) {
    upload(term, host);
    __asm__ volatile("");
}

STEP bounce(void) {
    CHECK(clEnqueueReadBuffer(queue, sum, CL_FALSE, 0, BYTES, other, 0, NULL, NULL));
    CHECK(clFinish(queue));
    upload(sum, other);
    __asm__ volatile("");
}

STEP wait_each(void) {
    for (volatile int i = 0; i < 3; i++) {
        launch(queue, NULL, NULL);
        CHECK(clFinish(queue));
    }
}

/* Busy for 20 ms of CPU time. */
STEP think(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    for (long until = now.tv_sec * 1000000000 + now.tv_nsec + 20000000; now.tv_sec * 1000000000 + now.tv_nsec < until;) {
        for (volatile int i = 0; i < 100000; i++) continue;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    }
}

STEP rebuild(void) { CHECK(clReleaseProgram(build())); }

STEP habits(void) {
    rebuild();
    host[0] = 1;
    for (int round = 0; round < ROUNDS; round++) {
        reset_sum();
        send_term();
        wait_each();
        bounce();
        launch(queue, NULL, NULL);
        think();
    }
    CHECK(clFinish(queue));
}

STEP launches(void) {
    for (int i = 0; i < 200; i++) {
        launch(queue, NULL, NULL);
        CHECK(clFinish(queue));
    }
}

/* Holds back one kernel until its input ends. */
STEP stuck(void) {
    launches();
    cl_event gate = clCreateUserEvent(context, &status);
    launch(queue, gate, NULL);
    puts("ready");
    fflush(stdout);
    getchar();
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
}

int main(int count, char **words) {
    const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"questions", questions}, {"gated", gated}, {"transfers", transfers}, {"habits", habits},
                 {"launches", launches},   {"stuck", stuck}};
    open_device();
    for (int word = 1; word < count; word++)
        for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
            if (!strcmp(words[word], cases[i].name)) cases[i].run();
    return 0;
}
