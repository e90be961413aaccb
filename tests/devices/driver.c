/*
 * An OpenCL driver that runs nothing. Each kernel is said to start 2 us after it was queued, and to take 5 us.
 * MOCK_CLOCK is `none` for a driver without timestamps. Otherwise its clock is days ahead, and 2% fast.
 * Like some vendors', its dispatch table is read-only.
 */
#define _POSIX_C_SOURCE 200809L
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct object {
    const cl_icd_dispatch *dispatch;
    cl_ulong queued;
};

static const cl_icd_dispatch TABLE;
static struct object only = {&TABLE, 0};

static cl_ulong host_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (cl_ulong)now.tv_sec * 1000000000 + (cl_ulong)now.tv_nsec;
}

static cl_int answer(const void *bytes, size_t length, size_t room, void *value, size_t *size) {
    if (value && room < length) return CL_INVALID_VALUE;
    if (value) memcpy(value, bytes, length);
    if (size) *size = length;
    return CL_SUCCESS;
}

/* No two kinds of object have a question with the same number. */
static cl_int info(struct object *object, cl_uint name, size_t room, void *value, size_t *size) {
    const char *text = NULL, *clock = getenv("MOCK_CLOCK");
    const cl_int complete = CL_COMPLETE;
    const cl_uint bus[4] = {0, 3, 0, 0};
    cl_ulong time = object->queued;
    switch (name) {
    case CL_PLATFORM_VERSION: text = "OpenCL 3.0 mock"; break;
    case CL_PLATFORM_EXTENSIONS: text = "cl_khr_icd"; break;
    case CL_PLATFORM_ICD_SUFFIX_KHR: text = "MOCK"; break;
    case CL_DEVICE_NAME: text = "Mock device"; break;
    case CL_DEVICE_EXTENSIONS: text = "cl_khr_pci_bus_info"; break;
    case CL_KERNEL_FUNCTION_NAME: text = "add"; break;
    case CL_DEVICE_PCI_BUS_INFO_KHR: return answer(bus, sizeof bus, room, value, size);
    case CL_EVENT_COMMAND_EXECUTION_STATUS: return answer(&complete, sizeof complete, room, value, size);
    case CL_PROFILING_COMMAND_END: time += 5000; /* fall through */
    case CL_PROFILING_COMMAND_START: time += 2000; /* fall through */
    case CL_PROFILING_COMMAND_QUEUED:
        if (clock && !strcmp(clock, "none")) return CL_PROFILING_INFO_NOT_AVAILABLE;
        return answer(&time, sizeof time, room, value, size);
    default: return CL_INVALID_VALUE;
    }
    return answer(text, strlen(text) + 1, room, value, size);
}

static cl_int list(cl_uint room, struct object **objects, cl_uint *count) {
    if (objects && room) *objects = &only;
    if (count) *count = 1;
    return CL_SUCCESS;
}

static cl_int list_devices(void *, cl_device_type, cl_uint room, struct object **devices, cl_uint *count) {
    return list(room, devices, count);
}

static struct object *create(void) {
    struct object *object = malloc(sizeof *object);
    *object = only;
    return object;
}

static cl_int succeed(void) { return CL_SUCCESS; }

static cl_int launch(void *, void *, cl_uint, void *, void *, void *, cl_uint, void *, struct object **event) {
    cl_ulong queued = host_time();
    if (event) (*event = create())->queued = 1000000000000000 + queued + queued / 50;
    return CL_SUCCESS;
}

static cl_int finish(void) { return nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL), CL_SUCCESS; }

/* The functions ignore the arguments that they do not name. */
#define ENTRY(name, function) .name = __extension__(void *) function

static const cl_icd_dispatch TABLE = {
    ENTRY(clGetPlatformInfo, info),
    ENTRY(clGetDeviceInfo, info),
    ENTRY(clGetContextInfo, info),
    ENTRY(clGetMemObjectInfo, info),
    ENTRY(clGetProgramInfo, info),
    ENTRY(clGetKernelInfo, info),
    ENTRY(clGetEventInfo, info),
    ENTRY(clGetEventProfilingInfo, info),
    ENTRY(clGetDeviceIDs, list_devices),
    ENTRY(clCreateContext, create),
    ENTRY(clCreateCommandQueue, create),
    ENTRY(clCreateBuffer, create),
    ENTRY(clCreateProgramWithSource, create),
    ENTRY(clCreateKernel, create),
    ENTRY(clBuildProgram, succeed),
    ENTRY(clSetKernelArg, succeed),
    ENTRY(clSetMemObjectDestructorCallback, succeed),
    ENTRY(clRetainEvent, succeed),
    ENTRY(clReleaseEvent, succeed),
    ENTRY(clEnqueueNDRangeKernel, launch),
    ENTRY(clFinish, finish),
};

void *clGetExtensionFunctionAddress(const char *name) {
    if (!strcmp(name, "clIcdGetPlatformIDsKHR")) return __extension__(void *) list;
    return strcmp(name, "clGetPlatformInfo") ? NULL : __extension__(void *) info;
}
