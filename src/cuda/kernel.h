// One step of a plan as a kernel: its source, what it is passed and how it is launched.
#ifndef HONE_CUDA_KERNEL_H
#define HONE_CUDA_KERNEL_H

#include "cuda/family.h"
#include "cuda/hopper.h"
#include "cuda/warp.h"

// As many as fit in the 4 KB that a kernel may be passed.
#define HONE_CUDA_MAX_SLOTS 480

typedef enum hone_slot_kind {
    HONE_SLOT_SIZE,           // the value of `size`
    HONE_SLOT_BUFFER,         // the address of `buffer`, plus `offset` bytes
    HONE_SLOT_CONSTANTS,      // the address of the kernel's own constants, plus `offset` bytes
    HONE_SLOT_NEXT_CONSTANTS, // where the weights are that the kernel should bring to L2 for a later one
    HONE_SLOT_NEXT_BYTES,
} hone_slot_kind;

typedef struct hone_slot {
    hone_slot_kind kind;
    const hone_expr *size;
    const hone_buffer *buffer;
    size_t offset;
} hone_slot;

// Numbers among a kernel's constants.
typedef struct hone_number_list {
    const float *numbers;
    int count;
    size_t at;
} hone_number_list;

// Instructions that came later than their GPU did.
typedef struct hone_cuda_novelty {
    int version;      // of CUDA, as 1204 for 12.4; 0 for none
    const char *name; // of what they compute with
} hone_cuda_novelty;

typedef struct hone_cuda_kernel {
    const hone_step *step;
    const hone_cuda_family *family; // of a convolution; NULL for any other step
    hone_tiling tiling;
    hone_hopper_layout layout; // in Hopper's family
    hone_warp_layout warp_layout;
    const struct hone_cuda_kernel *sequel; // where its constants lie among this one's, and how; or NULL
    bool half_weights;                     // in the plain family
    int slab_channels;                     // of a gate

    const char *entry;
    const char *source;
    hone_cuda_novelty novelty;
    struct hone_cuda_code *code; // set by the library that compiles it
    hone_slot *slots;
    int slot_count;
    const hone_expr *blocks;
    int threads;
    bool wants_cache; // it streams so much through L1 that a large one is worth more than an early start
    int shared_bytes; // given at launch, beside any that the source declares

    // The kernel's constants: the epilogue's lists, then the bias, then the weights.
    size_t operands_at[HONE_MAX_OPERANDS];
    hone_number_list *lists; // scales and zero points
    int list_count;
    size_t multipliers_at; // of a convolution over codes
    size_t bias_at;
    size_t bias_stride; // floats from one border class to the next
    size_t weights_at;
    size_t constant_bytes;
} hone_cuda_kernel;

// `tiling` is for a convolution, which it must fit. What the kernel points to is put in `arena`.
hone_status *hone_cuda_generate(const hone_cuda_device *device, const hone_plan *plan, const hone_step *step,
                                const hone_tiling *tiling, hone_arena *arena, hone_cuda_kernel *out);

// Fills `constants`, which holds `constant_bytes` zeros. Safe from any thread.
hone_status *hone_cuda_pack(const hone_cuda_kernel *kernel, char *constants);

void hone_cuda_pack_gate(const hone_cuda_kernel *kernel, char *weights);

// Turns weights into what tensor cores take over the input's type: codes, 16-bit floats or TF32.
void hone_cuda_narrow_weights(const hone_conv *conv, void *out, const float *weights, size_t count);

// Weights as f32, or f16 if the kernel says so, in the order [channel tile][tap][input channel][channel]. A
// depthwise step is one tile in which each channel has one input, its own.
hone_status *hone_cuda_pack_floats(const hone_cuda_kernel *kernel, void *weights);

#endif
