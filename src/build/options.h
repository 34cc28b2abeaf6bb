// The options of the public API, parsed.
#ifndef HONE_BUILD_OPTIONS_H
#define HONE_BUILD_OPTIONS_H

#include "build/detect.h"
#include "build/layer_types.h"
#include "build/port_types.h"
#include "build/shapes.h"
#include "compress/range_file.h"
#include "engine/engine.h"

typedef struct hone_calibration {
    hone_range_file cache;
    const char *cache_output;
    double max_error; // 0 if not given
    bool invents;     // ranges, if nothing gives them
} hone_calibration;

// Strings live in the arena, and are NULL when not set.
struct hone_options {
    hone_arena arena;
    hone_placement placement; // the cache folder in its settings is as given
    hone_precision precision;
    hone_layer_rule *layer_rules;
    hone_text port_types;
    hone_samples samples;
    hone_calibration calibration;
    hone_shape_options shapes;
    bool force_sparsity;
    bool for_export; // no key sets it: refuse what cannot be written as ONNX, before any calibration
    bool cache_off;
    uint64_t cache_limit;
    uint64_t max_memory; // 0 if not given
    hone_detect_settings detect;
    hone_text detect_keys; // as they were set, in the form of an engine's settings
};

// What NULL stands for.
const hone_options *hone_options_or_defaults(const hone_options *options);

// What the build settles for good, as an engine file keeps it.
void hone_options_print_settings(const hone_options *options, hone_text *settings);

// Fails if the options ask for something else than what an engine was built with.
hone_status *hone_options_check_settings(const hone_options *options, hone_bytes settings);

#endif
