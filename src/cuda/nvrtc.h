// NVIDIA's run-time compiler, opened when a kernel has to be compiled. It needs no GPU. A machine may have
// several versions, and each target gets the one that suits its driver. All of this is safe from any thread.
#ifndef HONE_CUDA_NVRTC_H
#define HONE_CUDA_NVRTC_H

#include "base/text.h"

// Versions here are 1300 for CUDA 13.0.
typedef struct hone_nvrtc {
    int version;
    const char *(*explain)(int result);
    int (*create)(void **program, const char *source, const char *name, int header_count,
                  const char *const *headers, const char *const *header_names);
    int (*compile)(void *program, int option_count, const char *const *options);
    int (*log_size)(void *program, size_t *size);
    int (*log)(void *program, char *log);
    int (*ptx_size)(void *program, size_t *size);
    int (*ptx)(void *program, char *ptx);
    int (*cubin_size)(void *program, size_t *size); // these two are NULL before 11.1
    int (*cubin)(void *program, char *cubin);
    int (*destroy)(void **program);
} hone_nvrtc;

enum {
    HONE_NVRTC_OLDEST_MAJOR = 10,
    HONE_NVRTC_NEWEST_MAJOR = 19
};

// The machine's library of a major version, which stays open, or NULL. Fails if HONE_NVRTC names a bad one.
hone_status *hone_nvrtc_find(int major, const hone_nvrtc **out);

// How to compile for one architecture.
typedef struct hone_toolchain {
    const hone_nvrtc *nvrtc;
    int architecture; // 90 for sm_90
    bool ptx;         // the driver finishes the compiling, since it could not load this NVRTC's machine code
    int features;     // the version of CUDA whose instructions the code may use
} hone_toolchain;

// `driver` is the version of the GPU's driver, or 0 if the GPU is not here. `needed` is the version
// whose instructions the kernels use, or 0 if they use only what is usual for the architecture.
hone_status *hone_toolchain_choose(int architecture, int driver, int needed, hone_toolchain *out);

// Whether this machine can compile for Hopper, and with which version.
hone_status *hone_nvrtc_open(int *version);

// Compiles with the embedded files as headers, to machine code or to PTX that ends with a NUL. `log` gets the
// assembler's report of registers, spills and warnings, if it ran.
hone_status *hone_nvrtc_compile(const hone_toolchain *toolchain, const char *source, hone_text *code,
                                hone_text *log);

#endif
