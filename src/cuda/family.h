// A family is one way to compute convolutions, for one generation of GPUs and maybe those after it.
// Every family ends in the same epilogue, and goes through the same tuner.
#ifndef HONE_CUDA_FAMILY_H
#define HONE_CUDA_FAMILY_H

#include "cuda/tiling.h"

struct hone_cuda_kernel;
struct hone_writer;

typedef struct hone_cuda_family {
    const char *name;
    int enough_to_time; // candidates, where the cost model was fitted on the family's own GPUs; or else 0

    // Why it cannot compute the step, which then falls to the plain family; NULL if it can.
    const char *(*why_not)(const hone_cuda_device *device, const hone_step *step);

    // For a step that it can compute and a tiling of one of its kinds, whose numbers may be any at all.
    bool (*fits)(const hone_cuda_device *device, const hone_step *step, const hone_tiling *tiling);

    // Offers the tilings that fit, each with its expected time.
    void (*offer)(hone_shortlist *list);

    // Writes what the kernel needs beyond the result and the window, and sets its launch and its constants.
    void (*write)(struct hone_writer *writer);

    // Fills the kernel's weights, which start as zeros. Safe from any thread.
    hone_status *(*pack)(const struct hone_cuda_kernel *kernel, void *weights);

    // Fills the kernel's second parameter, which is up to HONE_CUDA_MAX_MAPS maps. NULL if it has none.
    hone_status *(*encode)(const struct hone_cuda_kernel *kernel, const int64_t *symbols,
                           hone_cuda_address arena, hone_cuda_tensor_map *map);
} hone_cuda_family;

extern const hone_cuda_family hone_hopper_family;
extern const hone_cuda_family hone_warp_family; // ampere or volta, by the device's level
extern const hone_cuda_family hone_plain_family;

const hone_cuda_family *hone_tiling_family(const hone_tiling *tiling);

// Why tensor cores of any family would sum this convolution too coarsely, or NULL.
const char *hone_why_too_coarse(const hone_step *step);

#endif
