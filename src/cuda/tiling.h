// The ways in which a convolution can be cut into tiles, and what each is expected to cost.
#ifndef HONE_CUDA_TILING_H
#define HONE_CUDA_TILING_H

#include "cuda/device.h"

// Which kernel, and how it loads pixels.
typedef enum hone_tiling_kind {
    HONE_TILING_PLAIN,  // no tensor cores
    HONE_TILING_FLAT,   // a run of pixels, for a 1x1 window
    HONE_TILING_IM2COL, // a run of pixels, gathered again for each tap
    HONE_TILING_STRIP,  // a patch 8 pixels wide, loaded once with its halo
    HONE_TILING_ROWS,   // a wider patch, whose halo columns are computed and dropped

    // The ampere and volta families'.
    HONE_TILING_GATHER, // a run of pixels, gathered again for each tap
    HONE_TILING_PATCH,  // a patch `across` pixels wide, loaded once with its halo
    HONE_TILING_WMMA,   // as GATHER, on the instructions that a Xavier has
} hone_tiling_kind;

typedef struct hone_tiling {
    hone_tiling_kind kind;
    int pixels; // of a tile
    int channels;

    // Hopper's alone.
    int weights_first; // 1 if the weights are operand A, which is the one that can be sparse; 0 if the pixels
                       // are
    int groups;        // warpgroups, which share operand A's rows
    int across;        // for ROWS: patches across the image
    int chunk;         // bytes of a pixel that are loaded at once
    int blocks;        // that share an SM
    int split;         // blocks of a cluster that share a tile's input channels

    // The ampere and volta families', which also have `across`, `chunk` and a `split` among a block's warps.
    int warp_pixels; // a warp's part of the tile
    int warp_channels;
    int taps; // in a stage
    int ring; // stages that shared memory holds

    int turns;  // 1 if each warpgroup has tiles of its own, and stores one while another multiplies
    int staged; // 1 if the result leaves through shared memory and the copy engine
    int paired; // 1 if two blocks share each load of weights

    int sparse; // 1 if the weights are taken as 2:4
} hone_tiling;

#define HONE_TILING_TEXT 160

// The most tensor maps that a kernel is passed.
#define HONE_CUDA_MAX_MAPS 6

// As in "strip pixels=128 channels=64 weights-first=0 groups=2 across=0 chunk=128 blocks=2 split=1".
void hone_tiling_print(const hone_tiling *tiling, char text[HONE_TILING_TEXT]);
hone_status *hone_tiling_parse(const char *text, hone_tiling *out);

// Any numbers at all may be asked about, since they can come from a file.
bool hone_tiling_fits(const hone_cuda_device *device, const hone_step *step, const hone_tiling *tiling);

typedef struct hone_candidate {
    hone_tiling tiling;
    double microseconds;
} hone_candidate;

// Fastest first.
void hone_sort_candidates(hone_candidate *candidates, int count);

typedef struct hone_shortlist {
    const hone_cuda_device *device;
    const hone_step *step;
    bool sparse;           // which tilings are wanted; others are dropped
    hone_candidate *items; // best first
    int count;
    int capacity;
} hone_shortlist;

// Keeps the tiling if it is among the best so far, and the best of those like it.
void hone_shortlist_offer(hone_shortlist *list, const hone_tiling *tiling, double microseconds);

// The most promising tilings that differ enough to be worth timing, best first. Over 2:4 weights they include
// both sparse and dense ones, if there is room. Returns 1 to `capacity`.
int hone_tiling_shortlist(const hone_cuda_device *device, const hone_step *step, hone_candidate *out,
                          int capacity);

// Why the step cannot use tensor cores, or NULL if it can.
const char *hone_tiling_why_plain(const hone_cuda_device *device, const hone_step *step);

// Each tile of channels reads one range of the input's. This is the width of the widest such range.
int hone_tiling_span(const hone_step *step, int tile_channels);
int hone_tiling_span_start(const hone_step *step, int tile_channels, int tile);

#endif
