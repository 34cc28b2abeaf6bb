// How much a step computes and moves, whatever the device.
#ifndef HONE_PLAN_WORK_H
#define HONE_PLAN_WORK_H

#include "plan/access.h"

typedef struct hone_work {
    double multiply_adds;        // that the model asks for, zero weights included
    double padded_multiply_adds; // with the pad lanes of the input and the result
    double operations;           // all others
    double read_bytes;           // each element once
    double written_bytes;
    double weight_bytes;
    hone_type type; // of the products' operands, or else of the result
} hone_work;

// `accesses` are the step's own. With NULL for the symbols, sizes are those that the plan is tuned for.
hone_work hone_step_work(const hone_step *step, const hone_access_list *accesses, const int64_t *symbols);

static inline double hone_work_bytes(const hone_work *work) {
    return work->read_bytes + work->written_bytes + work->weight_bytes;
}

// For each result. A wide pool takes its rows and columns apart.
double hone_pool_reads(const hone_pool *pool);

#endif
