/*
 * Stands in for CUDA's driver and for libcupti, on a machine without a GPU.
 *
 * Its records are the structs of NVIDIA's headers. The real library, which REAL_CUPTI names, steps through them and
 * names the callbacks. Records come late and in reverse. With CUPTI_HELD set, another tool has subscribed.
 */
#define _GNU_SOURCE
#include "cuda_double.h"
#include <cupti.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

/* The fields that the agent reads lie in the same places in the structs of CUDA 12. */
#define SAME(old, new, field) \
    _Static_assert(offsetof(CUpti_Activity##old, field) == offsetof(CUpti_Activity##new, field), #old "." #field)
#define SAME_RUN(old, new) SAME(old, new, start); SAME(old, new, end); SAME(old, new, correlationId)
#define SAME_COMMAND(old, new, own) SAME_RUN(old, new); SAME(old, new, deviceId); SAME(old, new, streamId); SAME(old, new, own)
SAME_COMMAND(Kernel9, Kernel10, name);
SAME_COMMAND(Memcpy5, Memcpy6, bytes);
SAME_RUN(Synchronization, Synchronization2);
SAME_RUN(Jit, Jit2);
SAME(Memory3, Memory4, deviceId);
SAME(Device4, Device5, name);

enum { MOST_RECORDS = 512, RECORD_ROOM = 512, DROPPED = 3 };

static struct {
    size_t size;
    _Alignas(8) char bytes[RECORD_ROOM];
} records[MOST_RECORDS];
static size_t record_count, dropped;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_CallbackFunc subscriber;
static CUpti_TimestampCallbackFunc timestamp;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static char has_callback[CUPTI_DRIVER_TRACE_CBID_SIZE], has_kind[CUPTI_ACTIVITY_KIND_COUNT];
static uint32_t correlation;
static uint64_t device_free_at;

static void *real(const char *name) { return dlsym(dlopen(getenv("REAL_CUPTI"), RTLD_LAZY), name); }
#define REAL(name) ((__typeof__(&name))real(#name))

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t valid, CUpti_Activity **record) {
    return REAL(cuptiActivityGetNextRecord)(buffer, valid, record);
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
    return REAL(cuptiGetCallbackName)(domain, id, name);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *, CUpti_CallbackFunc callback, void *) {
    if (getenv("CUPTI_HELD")) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    return subscriber = callback, CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) { return subscriber = NULL, CUPTI_SUCCESS; }

CUptiResult cuptiEnableCallback(uint32_t is_on, CUpti_SubscriberHandle, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    return has_callback[id] = is_on && domain == CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) { return timestamp = clock, CUPTI_SUCCESS; }

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
    return type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM ? CUPTI_SUCCESS : CUPTI_ERROR_NOT_SUPPORTED;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc lend, CUpti_BuffersCallbackCompleteFunc take) {
    return request = lend, complete = take, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    if (kind == CUPTI_ACTIVITY_KIND_KERNEL) abort(); /* It would make kernels run one at a time. */
    return has_kind[kind] = 1, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t *count) {
    return *count = dropped, dropped = 0, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    static int has_device;
    uint8_t *buffer;
    size_t size, most, valid = 0;
    pthread_mutex_lock(&lock);
    request(&buffer, &size, &most);
    if (!has_device++ && has_kind[CUPTI_ACTIVITY_KIND_DEVICE]) {
        *(CUpti_ActivityDevice5 *)buffer =
            (CUpti_ActivityDevice5){.kind = CUPTI_ACTIVITY_KIND_DEVICE, .id = 1, .name = "Double GPU", .uuid = {DOUBLE_UUID}};
        valid = sizeof(CUpti_ActivityDevice5);
    }
    /* With CUPTI_BUSY set, a command that still runs holds all records back. */
    while (record_count > 0 && (flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED || !getenv("CUPTI_BUSY"))) {
        record_count--;
        memcpy(buffer + valid, records[record_count].bytes, records[record_count].size);
        valid += records[record_count].size;
        if (valid + RECORD_ROOM > size) complete(NULL, 0, buffer, size, valid), request(&buffer, &size, &most), valid = 0;
    }
    if (flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) {
        *(CUpti_ActivityKernel10 *)(buffer + valid) = (CUpti_ActivityKernel10){
            .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .deviceId = 1, .name = "unfinished", .start = timestamp()};
        valid += sizeof(CUpti_ActivityKernel10);
        dropped = DROPPED;
    }
    complete(NULL, 0, buffer, size, valid);
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

static void keep(const void *record, size_t size) {
    pthread_mutex_lock(&lock);
    if (has_kind[((const CUpti_Activity *)record)->kind]) memcpy(records[record_count].bytes, record, records[record_count].size = size), record_count++;
    pthread_mutex_unlock(&lock);
}

static uint64_t now(void) { return timestamp ? timestamp() : 0; }

static void call_back(CUpti_CallbackId id, CUpti_ApiCallbackSite site, const void *parameters) {
    CUresult result = CUDA_SUCCESS;
    CUpti_CallbackData data = {.callbackSite = site, .functionParams = parameters, .functionReturnValue = &result};
    data.correlationId = correlation += site == CUPTI_API_ENTER;
    if (subscriber && has_callback[id]) subscriber(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
}

#define ENTER(name, ...) \
    const name##_params parameters = {__VA_ARGS__}; \
    const CUpti_CallbackId id = CUPTI_DRIVER_TRACE_CBID_##name; \
    call_back(id, CUPTI_API_ENTER, &parameters)
#define EXIT return call_back(id, CUPTI_API_EXIT, &parameters), CUDA_SUCCESS
#define KEEP(type, name, ...) \
    keep(&(CUpti_Activity##type){.kind = CUPTI_ACTIVITY_KIND_##name, __VA_ARGS__}, sizeof(CUpti_Activity##type))
/* The device runs one command at a time. */
#define RUN(type, name, length, ...) \
    device_free_at = (device_free_at > now() ? device_free_at : now()) + (length); \
    KEEP(type, name, .start = device_free_at - (length), .end = device_free_at, .deviceId = 1, .streamId = 7, \
         .correlationId = correlation, __VA_ARGS__)

CUresult cuInit(unsigned) {
    void *tool = getenv("CUDA_INJECTION64_PATH") ? dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW) : NULL;
    return !tool || ((int (*)(void))dlsym(tool, "InitializeInjection"))() ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

/* A function is its name. */
CUresult cuLaunchKernel(CUfunction name, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream,
                        void **, void **) {
    ENTER(cuLaunchKernel, .f = name);
    RUN(Kernel10, CONCURRENT_KERNEL, KERNEL_NANOSECONDS, .name = (const char *)name);
    EXIT;
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream) {
    ENTER(cuGraphLaunch, .hGraph = graph);
    for (int node = 0; node < GRAPH_NODES; node++) {
        RUN(Kernel10, CONCURRENT_KERNEL, KERNEL_NANOSECONDS, .name = "node", .graphId = 1);
    }
    EXIT;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
    ENTER(cuMemcpyHtoD_v2, to, from, bytes);
    RUN(Memcpy6, MEMCPY, bytes, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, .bytes = bytes);
    EXIT;
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
    ENTER(cuMemcpyDtoH_v2, to, from, bytes);
    RUN(Memcpy6, MEMCPY, bytes, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, .bytes = bytes);
    EXIT;
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext, CUdeviceptr, CUcontext, size_t bytes) {
    ENTER(cuMemcpyPeer, .dstDevice = to);
    RUN(MemcpyPtoP4, MEMCPY2, bytes, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP, .bytes = bytes);
    EXIT;
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t bytes) {
    ENTER(cuMemsetD8_v2, to, value, bytes);
    RUN(Memset4, MEMSET, bytes, .bytes = bytes);
    EXIT;
}

static void change_memory(CUpti_ActivityMemoryOperationType operation, CUdeviceptr address, size_t bytes) {
    KEEP(Memory4, MEMORY2, .memoryOperationType = operation, .memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
         .correlationId = correlation, .address = address, .bytes = bytes, .timestamp = now(), .deviceId = 1);
}

/* An allocation's address is its size. */
CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    ENTER(cuMemAlloc_v2, address, bytes);
    change_memory(CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION, *address = bytes, bytes);
    EXIT;
}

CUresult cuMemFree(CUdeviceptr address) {
    ENTER(cuMemFree_v2, address);
    change_memory(CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE, address, address);
    EXIT;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    ENTER(cuModuleLoadData, module, image);
    uint64_t start = now();
    KEEP(Jit2, JIT, .deviceId = 1, .start = start, .end = start + JIT_NANOSECONDS, .correlationId = correlation);
    EXIT;
}

CUresult cuStreamSynchronize(CUstream stream) {
    ENTER(cuStreamSynchronize, stream);
    uint64_t start = now();
    while (timestamp && now() < device_free_at) usleep(1000);
    KEEP(Synchronization2, SYNCHRONIZATION, .type = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE, .start = start,
         .end = now(), .correlationId = correlation);
    EXIT;
}

/* CUPTI records a query as it does a wait. */
CUresult cuStreamQuery(CUstream stream) {
    ENTER(cuStreamQuery, stream);
    KEEP(Synchronization2, SYNCHRONIZATION, .type = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE, .start = now(),
         .end = now() + 1, .correlationId = correlation);
    EXIT;
}

static uint32_t range;

static int mark(CUpti_ActivityFlag end, const char *name) {
    KEEP(Marker2, MARKER, .flags = end, .timestamp = now(), .id = range, .objectKind = CUPTI_ACTIVITY_OBJECT_THREAD,
         .objectId.pt = {getpid(), gettid()}, .name = name);
    return 0;
}

static int push_range(const char *name) { return range++, mark(CUPTI_ACTIVITY_FLAG_MARKER_START, name); }

static int pop_range(void) { return mark(CUPTI_ACTIVITY_FLAG_MARKER_END, NULL); }

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
    NvtxFunctionTable table;
    unsigned size;
    ((const NvtxExportTableCallbacks *)get_table(NVTX_ETID_CALLBACKS))->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size);
    *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push_range;
    *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop_range;
    return 1;
}
