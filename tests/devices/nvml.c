/* Stands in for NVML: a GPU whose counter rises at 200 W in steps of 100 ms, and an older one that only says that it draws 50 W. */
#define _POSIX_C_SOURCE 200809L
#include "cuda_double.h"
#include <nvml.h>
#include <stdio.h>
#include <time.h>

nvmlReturn_t nvmlInit_v2(void) { return NVML_SUCCESS; }

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) { return *count = 2, NVML_SUCCESS; }

/* NVML numbers them otherwise than CUDA does. */
nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    return *device = (nvmlDevice_t)(size_t)index, NVML_SUCCESS;
}

static int is_old(nvmlDevice_t device) { return (size_t)device == 1; }

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned room) {
    return snprintf(name, room, is_old(device) ? "Old GPU" : "Double GPU"), NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned room) {
    return snprintf(uuid, room, is_old(device) ? "GPU-ff" : DOUBLE_UUID_TEXT), NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *millijoules) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *millijoules = now.tv_sec * 200000ull + now.tv_nsec / 100000000 * 20000;
    return is_old(device) ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t, unsigned *milliwatts) { return *milliwatts = 50000, NVML_SUCCESS; }
