// What the tuner times kernels with: their code, a stream, and noise for them to read.
#ifndef HONE_CUDA_RIG_H
#define HONE_CUDA_RIG_H

#include "cuda/library.h"

// Zero it and set `device`, `plan` and the library's device.
typedef struct hone_cuda_rig {
    const hone_cuda_device *device;
    const hone_plan *plan;
    hone_arena arena; // holds the kernels that the library points to
    hone_cuda_library library;
    void *stream;
    hone_cuda_address images; // in place of the plan's arena
    hone_cuda_address weights;
    size_t weight_bytes;
    bool sparse; // the weights must also read as 2:4 ones
    int64_t symbols[HONE_MAX_SYMBOLS];
} hone_cuda_rig;

// Makes the stream and the noise, once `weight_bytes` and `sparse` are known.
hone_status *hone_cuda_rig_set_up(hone_cuda_rig *rig);
void hone_cuda_rig_release(hone_cuda_rig *rig);

#endif
