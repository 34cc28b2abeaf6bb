// Running samples through a graph to look at its tensors, on the GPU when there is one.
#ifndef HONE_COMPRESS_OBSERVER_H
#define HONE_COMPRESS_OBSERVER_H

#include "compress/samples.h"

typedef struct hone_observer hone_observer;

// Watches the named values of an FP32 copy of the graph, which need not have been simplified. Of the
// placement, the device, the threads and the cache count.
hone_status *hone_observer_create(hone_graph *graph, const char *const *names, int count,
                                  const hone_placement *placement, hone_observer **out);

typedef struct hone_observer_settings {
    const hone_placement *placement;
    hone_precision precision;
} hone_observer_settings;

// Watches the outputs of a simplified graph, which it takes, also when it fails.
hone_status *hone_observer_adopt(hone_graph *graph, const hone_observer_settings *settings,
                                 hone_observer **out);

// Accepts NULL.
void hone_observer_free(hone_observer *observer);

hone_status *hone_observer_run(hone_observer *observer, const hone_sample *sample);

// A watched value as the last run left it: f32, row-major, and good until the next run.
const hone_tensor *hone_observer_tensor(const hone_observer *observer, int index);

const hone_engine *hone_observer_engine(const hone_observer *observer);

#endif
