// The host's side of kernels/conv_hopper.cu: how a tiling uses shared memory, its weights and its tensor map.
#ifndef HONE_CUDA_HOPPER_H
#define HONE_CUDA_HOPPER_H

#include "cuda/tiling.h"

// What depends on the input's type of number.
typedef struct hone_hopper_format {
    hone_type type;
    int element_bytes;
    const char *sums; // these three as PTX names them
    const char *pixels;
    const char *weights;
    const char *modifiers; // what ends the instruction
} hone_hopper_format;

bool hone_hopper_sums_integers(const hone_hopper_format *format);

// NULL if the step has to be computed in full FP32.
const hone_hopper_format *hone_hopper_format_of(const hone_step *step);

// The chunk for an image whose pixels are this many bytes in all.
#define HONE_HOPPER_THIN 16

typedef struct hone_hopper_layout {
    const hone_hopper_format *format;
    int step_bytes;       // of each pixel, that one instruction consumes
    int weight_row_bytes; // of each channel's weights, likewise, with their positions if they are 2:4
    int teams;            // that each have a tile of their own
    int columns;          // of one instruction
    int repeats;          // instructions down a warpgroup's rows
    int taps;             // or pairs of them, over thin pixels
    int row_taps;
    int steps; // a tap, over all chunks
    int chunks;
    int channel_tiles;

    bool patch;
    int tile_width; // a patch's pixels of the result
    int tile_height;
    int patch_width; // and of each plane of the input
    int patch_height;
    int planes;
    int plane_bytes;

    int pooled_rows; // that a tile makes, if the step pools its sums

    int box_bytes;     // of each pixel, that one store of a staged result takes
    int staging_bytes; // a team; 0 if the result is not staged
    int sequel_bytes;  // of its weights

    int input_slots;
    int weight_slots;
    int stage_taps;
    bool resident;     // a block loads its weights once
    bool reuse_inputs; // input slots are filled more than once
    bool one_tile;     // a block, at every shape
    int shared_bytes;
    int spare_registers; // beyond the sums and the kernel's own needs
    int max_blocks;
    int64_t tiles; // at the shape to tune for
} hone_hopper_layout;

// Whether im2col, which takes any other window, can reach as far as this one does.
bool hone_hopper_can_gather(const hone_step *step);

// False when the tiling does not suit the step or does not fit an SM.
bool hone_hopper_lay_out(const hone_cuda_device *device, const hone_step *step, const hone_tiling *tiling,
                         hone_hopper_layout *out);

// Sets the teams, and the shape of their instructions. False if there is none, or too few registers.
bool hone_hopper_shape_products(const hone_tiling *tiling, hone_hopper_layout *layout);

// For the planner, which asks with the sequel in place.
const char *hone_hopper_why_no_sequel(const hone_step *leader);

// A sequel's tiling and layout follow from its leader's.
hone_tiling hone_hopper_sequel_tiling(const hone_step *leader, const hone_tiling *tiling);
bool hone_hopper_lay_out_sequel(const hone_step *leader, const hone_tiling *tiling,
                                const hone_hopper_layout *layout, hone_hopper_layout *out);

// That a strip makes, if the step pools its sums.
#define HONE_HOPPER_POOLED_COLUMNS 4

// 1 if the first strip starts a pooled column early, so that every window ends within a strip.
int hone_hopper_pool_shift(const hone_pooling *pooling);

// Which of the epilogue's operands is the first image, from 1; or 0.
int hone_hopper_residual(const hone_result *result);
bool hone_hopper_can_stage(const hone_result *result);
bool hone_hopper_shape_staging(const hone_result *result, const hone_tiling *tiling,
                               hone_hopper_layout *layout);

// Each tile of channels has lists of a number a channel. These are their places, or -1 for those not needed.
typedef struct hone_hopper_lists {
    int multiplier;
    int gain; // from a value to its code; this and the next three are for a staged result
    int zero;
    int offset;   // of a residual's values
    int operands; // one for each: its numbers, or a residual's scales
    int bias;     // one for each border class
    int count;
} hone_hopper_lists;

hone_hopper_lists hone_hopper_lists_of(const hone_step *step, const hone_tiling *tiling);

// Of the weights for one tile of channels.
size_t hone_hopper_tile_bytes(const hone_tiling *tiling, const hone_hopper_layout *layout);

// Expected microseconds as one link of a chain.
double hone_hopper_cost(const hone_cuda_device *device, const hone_step *step, const hone_tiling *tiling,
                        const hone_hopper_layout *layout);

hone_status *hone_hopper_pack(const hone_step *step, const hone_tiling *tiling,
                              const hone_hopper_layout *layout, void *weights);

hone_status *hone_hopper_encode(const hone_step *step, const hone_tiling *tiling,
                                const hone_hopper_layout *layout, const int64_t *symbols,
                                hone_cuda_address arena, hone_cuda_tensor_map *maps);

#endif
