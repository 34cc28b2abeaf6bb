// Compiling a photo's preprocessing, and a detector's decode and NMS, into a graph, so that bytes go in and
// boxes come out. docs/detection.md lists the keys, the presets and the properties that the graph gets.
#ifndef HONE_BUILD_DETECT_H
#define HONE_BUILD_DETECT_H

#include "graph/geometry.h"
#include "graph/graph.h"

typedef enum hone_detect_preset {
    HONE_PRESET_NONE,
    HONE_PRESET_IMAGENET,
    HONE_PRESET_YOLOV5,
    HONE_PRESET_YOLOV8,
    HONE_PRESET_YOLOX,
    HONE_PRESET_YOLOV4, // from here on, the outputs of DeepStream's parsers
    HONE_PRESET_DEEPSTREAM_YOLO,
    HONE_PRESET_CORNERS,
    HONE_PRESET_BATCHED_NMS,
    HONE_PRESET_EFFICIENT_NMS,
    HONE_PRESET_DETECTNET,
} hone_detect_preset;

// Plain data that may be copied. A zeroed struct asks for nothing. A field counts only once its key was set,
// and the preset gives the rest, so keys may come in any order.
typedef struct hone_detect_settings {
    unsigned given; // a bit for each key that was set
    int detect;     // a hone_detect_preset, like the next two
    int classify;
    int decode;
    int fit; // a hone_fit
    int bgr;
    float scale[3]; // the model sees (byte * scale - mean) / std, in its own order of channels
    float mean[3];
    float std[3];
    float fill;
    float score_threshold;
    float iou_threshold;
    int max_boxes;
    int across_classes;
    int max_photo[2]; // height, width
    int classes;
    int frames;         // whether the engine takes a stream's frames, and not photos
    bool keeps_outputs; // no key sets it: a preset gives the preprocessing, but no decode
} hone_detect_settings;

// The keys are detect, classify, fit, channel-order, scale, mean, std, fill, decode, score-threshold,
// iou-threshold, max-boxes, nms, max-photo, classes and takes. Any other key succeeds, changes nothing
// and leaves `*known` false. So does a failure change nothing.
hone_status *hone_detect_set(hone_detect_settings *settings, const char *key, const char *value, bool *known);

// Call it after reading the model and before the passes. It does nothing when no key was set. The model's
// height and width must be fixed by then. After a failure the graph is only fit to be freed.
hone_status *hone_detect_attach(hone_graph *graph, const hone_detect_settings *settings);

// An engine for frames takes what Letterbox would give. A detector also takes f32 [N,3,4]: for each frame its
// margin on the canvas, the enlargement back to its own pixels, and its size, each as x, y, x, y.
#define HONE_PLACEMENT_ROWS 3

// Call it last, on a graph that hone_detect_attach was given. It does nothing unless `takes` is `frames`.
// With `halves` the canvas is f16.
hone_status *hone_detect_take_frames(hone_graph *graph, const hone_detect_settings *settings, bool halves);

// Reads the property "hone.letterbox". False if it is damaged.
bool hone_detect_read_letterbox(const char *property, hone_letterbox *out);

#endif
