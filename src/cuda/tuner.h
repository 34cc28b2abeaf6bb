// Times a convolution's candidate tilings on the GPU.
#ifndef HONE_CUDA_TUNER_H
#define HONE_CUDA_TUNER_H

#include "cuda/choices.h"
#include "cuda/rig.h"

#define HONE_MAX_CANDIDATES 12

typedef struct hone_trial {
    const hone_step *step;
    const char *signature;
    hone_candidate candidates[HONE_MAX_CANDIDATES];
    int count;
    int winner; // among the candidates
} hone_trial;

// Sets the rig up, replaces each candidate's estimate with its measured time, and puts the fastest first.
// The device's context must be current.
hone_status *hone_cuda_tune(hone_cuda_rig *rig, hone_trial *trials, int count,
                            const hone_backend_settings *settings, hone_threads *threads);

// After that, names another winner where one makes the whole network faster. `known` has the tilings of the
// layers that are not on trial.
hone_status *hone_cuda_rehearse(hone_cuda_rig *rig, const hone_choices *known, hone_trial *trials, int count,
                                const hone_backend_settings *settings, hone_threads *threads);

#endif
