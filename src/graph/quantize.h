// Quantised graphs. Tensors stay floats: a Quantize node rounds one to a grid, and a Dequantize node gives a
// convolution's weights from 8-bit codes. The planner turns both into 8-bit images and integer kernels.
#ifndef HONE_GRAPH_QUANTIZE_H
#define HONE_GRAPH_QUANTIZE_H

#include "graph/graph.h"

// The numbers (code - zero) * scale, for every code of `type`.
typedef struct hone_grid {
    hone_type type;      // HONE_I8, HONE_U8 or HONE_E4M3
    int count;           // 1 for the whole tensor, or one for each channel (axis 1)
    const float *scales; // finite and above 0
    const float *zeros;  // codes, or NULL for 0. E4M3 has none
} hone_grid;

// weight[o][c][y][x] = codes[o][c][y][x] * scales[o] / (the scale of the input channel that it meets), so
// that result[o] = scales[o] * sum(codes * (input code - input zero)) + bias[o].
typedef struct hone_coded_weights {
    const void *codes; // in the shape of the float weights: e4m3 if the input's grid is, and otherwise i8
    const float *scales;
    const float *bias; // or NULL to keep the node's
} hone_coded_weights;

bool hone_type_is_code(hone_type type);

// The nearest code, halves to even, saturating. NaN gives any code.
float hone_grid_encode(hone_type type, float scale, float zero, float value);

// Makes the node read input `index` rounded to the grid. Readers that ask for equal grids share one Quantize,
// and the tensor's other readers are not affected. This and the next copy what they are given.
hone_status *hone_quantize_input(hone_graph *graph, hone_node *node, int index, const hone_grid *grid);

// Rounds a Conv's input to the grid, and replaces its weights.
hone_status *hone_quantize_conv(hone_graph *graph, hone_node *conv, const hone_grid *input,
                                const hone_coded_weights *weights);

// Whether a Quantize to e4m3 reads the value, at once or after nodes that only move, pick or cast its
// numbers.
bool hone_is_bound_for_fp8(const hone_value *value);

// The type of a Quantize node's codes.
hone_type hone_quantize_type(const hone_node *node);

// Whether its scales and zero points are constants that vary along the channels at most. If so, one
// channel's.
bool hone_quantize_is_by_channel(const hone_node *node);
float hone_quantize_scale(const hone_node *node, int channel);
float hone_quantize_zero(const hone_node *node, int channel);

// The Dequantize that makes a Conv's weights from constants, or NULL.
const hone_node *hone_conv_dequantize(const hone_node *conv);

// Its scale (input 1) or divisor (input 2) for a filter and one of the filter's own channels.
float hone_dequantize_factor(const hone_node *node, int index, int64_t filter, int64_t channel);

#endif
