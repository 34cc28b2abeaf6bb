// A thread of a map may take a run of neighbouring values of one variable, which starts at a multiple of its
// length. The run's elements then share most of their index arithmetic, and often one wide load.
#ifndef HONE_CUDA_RUNS_H
#define HONE_CUDA_RUNS_H

#include "plan/plan.h"

typedef struct hone_thread_run {
    int variable;
    int length; // 0 or 1 for no run
    int last;   // of the variables that the kernel counts through
} hone_thread_run;

// For a DIV or MOD: above 0 if the whole run has one quotient, and its dividend grows by this much each time.
int64_t hone_run_dividend_step(hone_thread_run run, const hone_expr *division);

// Whether a run of the term is one group of an image's channels.
bool hone_run_loads_group(hone_thread_run run, const hone_term *term);
bool hone_run_loads_groups(hone_thread_run run, const hone_formula *formula);

// If one element of the formula loads the term and several more channels of the same group, the term's place
// in that group; or else -1.
int hone_place_in_shared_group(const hone_formula *formula, const hone_term *term);

// Whether a run that starts within its variable's extent loads only what exists, even if it ends past it.
bool hone_run_may_overrun(hone_thread_run run, const hone_formula *formula);

#endif
