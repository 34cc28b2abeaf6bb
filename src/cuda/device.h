// A GPU to build for, which may be absent, and the context to work in when it is here.
#ifndef HONE_CUDA_DEVICE_H
#define HONE_CUDA_DEVICE_H

#include "cuda/driver.h"
#include "cuda/nvrtc.h"
#include "cuda/specs.h"
#include "plan/backend.h"

// The first architecture with each generation of instructions.
enum {
    HONE_LEVEL_VOLTA = 70,
    HONE_LEVEL_TURING = 75,
    HONE_LEVEL_AMPERE = 80,
    HONE_LEVEL_ADA = 89,
    HONE_LEVEL_HOPPER = 90,
};

typedef struct hone_cuda_device {
    char name[96];
    int architecture; // 90 for sm_90
    int sm_count;
    size_t l2_bytes;
    hone_cuda_specs specs;                 // its own where the driver tells them, and otherwise the table's
    const struct hone_cuda_family *family; // of its convolutions
    int level; // the architecture whose kernels it runs: its own, or an older one that `family` asks for
    int shared_limit; // bytes that a block may have, both here and there
    bool dense;       // 2:4 weights are to be taken as any others
    bool present;
    bool shares_memory; // with the host, as on a Jetson
    int handle;
    void *context;      // made on first use, since listing devices should not cost one
    bool holds_primary; // or else the context is the caller's
} hone_cuda_device;

hone_status *hone_cuda_count_devices(int *count);
hone_status *hone_cuda_open(const hone_backend_settings *settings, hone_device **out, hone_device_info *info);
void hone_cuda_close(hone_device *opaque);

hone_status *hone_cuda_choose_toolchain(const hone_cuda_device *device, int needed, hone_toolchain *out);

// Takes the calling thread's context if it is on this GPU, and the primary context otherwise.
hone_status *hone_cuda_attach(hone_cuda_device *device);

// Driver calls go between these, which leave the calling thread's own context as it was.
hone_status *hone_cuda_enter(const hone_cuda_device *device);
void hone_cuda_leave(void);

// The failure says how much was asked for, and for what.
hone_status *hone_cuda_allocate(hone_cuda_address *out, size_t bytes, const char *purpose);

// Accepts an address of 0, and leaves one.
void hone_cuda_free(hone_cuda_address *address);

#endif
