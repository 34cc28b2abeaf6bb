// Settles the kept weights of a layer that feeds a Relu, on what the Relu lets through.
#ifndef HONE_COMPRESS_PRUNE_GATE_H
#define HONE_COMPRESS_PRUNE_GATE_H

#include <stdint.h>

#include "compress/matrix.h"

// Some of the pixels that were observed, a row each. Zeroed, it keeps none.
typedef struct hone_gated_rows {
    hone_matrix inputs;
    hone_matrix wanted;  // what the Relu is given in the original
    hone_matrix results; // and in the pruned graph
    int count;
    int a_sample;
} hone_gated_rows;

hone_status *hone_gated_rows_start(hone_gated_rows *rows, hone_arena *arena, int inputs, int outputs,
                                   int samples);

// Keeps an even share of a sample's picks. `row` holds the inputs, and then what each result lacks.
void hone_gated_rows_offer(hone_gated_rows *rows, int64_t pick, int64_t picks, const float *row,
                           const float *results, ptrdiff_t result_step);

// All weights are over inputs that have had `means` taken off and are then divided by `scales`.
typedef struct hone_gated_fit {
    hone_gated_rows rows; // which are used up
    const float *means;
    const float *scales;
    hone_matrix trained; // which gave the rows' results
    hone_matrix prior;   // the covariance of inputs that the rows may have missed
    hone_matrix weights; // to start from, and to improve. Zeros stay zero
    float *shifts;       // of each result, likewise
} hone_gated_fit;

hone_status *hone_prune_gate(hone_algebra *algebra, hone_gated_fit fit);

#endif
