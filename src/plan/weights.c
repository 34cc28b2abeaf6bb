// A convolution's weights in the order of its input's physical channels. Every weight of a model passes
// through here at each load, from many threads, so nothing is allocated and rows are converted in long runs.
#include <string.h>

#include "graph/element.h"
#include "graph/quantize.h"
#include "plan/planner.h"

enum {
    RUN = 2048 // weights converted at a time
};

// One output channel of one node.
typedef struct filter {
    const hone_conv *conv;
    const hone_value *weights; // floats or codes
    const hone_node *scaling;  // the Dequantize, if its factors are to be applied to them
    int index;                 // among the node's filters
    int64_t start;             // of its row in `weights`
    const int *places;         // of the channels that it reads
    int channels;              // how many those are
    int pixel; // channels that the node reads in all, which a blocked image repeats for each pixel
    int64_t taps;
} filter;

// The weights asked for.
typedef struct request {
    int begin;
    int count;
    float *weights;
} request;

static const hone_part *part_of(const hone_step *step, int channel) {
    for (int i = 0; i < step->result.part_count; i++) {
        const hone_part *part = &step->result.parts[i];
        if (channel >= part->first && channel - part->first < part->count)
            return part;
    }
    return NULL;
}

static int group_of(const hone_part *part, int channel) {
    int groups = hone_channels_of(part->node->inputs[0]) / hone_channels_of(part->node->inputs[1]);
    return (channel - part->first) / (part->count / groups);
}

void hone_conv_input_range(const hone_step *step, int first, int count, int *begin, int *end) {
    const hone_conv *conv = &step->conv;
    *begin = 0;
    *end = conv->input.channels;
    if (conv->groups == 1)
        return;
    const hone_part *part = &step->result.parts[0];
    int last = (int)hone_min((int64_t)first + count, part->count) - 1;
    int low = conv->input.channels;
    int high = 0;
    if (first <= last) {
        int group_channels = hone_channels_of(part->node->inputs[1]);
        int stop = (group_of(part, last) + 1) * group_channels;
        for (int channel = group_of(part, first) * group_channels; channel < stop; channel++) {
            low = (int)hone_min(low, conv->channel_places[channel]);
            high = (int)hone_max(high, conv->channel_places[channel] + 1);
        }
    }
    int group = conv->input.scales ? HONE_CODE_GROUP : HONE_CHANNEL_GROUP;
    *end = (int)hone_round_up(high, group);
    *begin = (int)hone_min(low - low % group, *end);
}

static bool is_wanted(const request *asked, int place) {
    return place >= asked->begin && place - asked->begin < asked->count;
}

static float factor_of(const filter *row, int channel) {
    if (!row->scaling)
        return 1;
    return hone_dequantize_factor(row->scaling, 1, row->index, channel) /
           hone_dequantize_factor(row->scaling, 2, row->index, channel);
}

// These add, because two channels of the node may be one channel of the input.

static void add_channels(const filter *row, int first, int count, const request *asked) {
    float values[RUN];
    int taps = (int)row->taps;
    hone_elements_to_floats(values, row->weights->data, row->weights->type,
                            row->start + (int64_t)first * taps, (int64_t)count * taps);
    for (int i = 0; row->scaling && i < count; i++) {
        float factor = factor_of(row, first + i);
        for (int tap = 0; tap < taps; tap++)
            values[i * taps + tap] *= factor;
    }
    for (int tap = 0; tap < taps; tap++) {
        float *out = asked->weights + (size_t)tap * asked->count;
        const int *places = row->places + first;
        for (int i = 0; i < count; i++)
            out[places[i] - asked->begin] += values[i * taps + tap];
    }
}

static void add_plain(const filter *row, const request *asked) {
    int longest = (int)(RUN / row->taps);
    for (int channel = 0; channel < row->channels;) {
        int count = 0;
        while (count < longest && channel + count < row->channels &&
               is_wanted(asked, row->places[channel + count]))
            count++;
        if (count)
            add_channels(row, channel, count, asked);
        channel += count ? count : 1;
    }
}

// Which tap of the step's window the node's tap becomes along one axis, and which pixel of that block it
// reads.
static void locate_tap(const hone_conv *conv, int axis, int tap, int64_t *moved, int *within) {
    if (!hone_conv_is_blocked(conv)) {
        *moved = tap;
        *within = 0;
        return;
    }
    int64_t block = conv->block[axis];
    int64_t offset = (int64_t)tap * conv->node_window.dilation[axis] - conv->node_window.pad_before[axis] +
                     conv->window.pad_before[axis] * block;
    *moved = offset / block;
    *within = (int)(offset % block);
}

// For blocked images and huge kernels, which have few weights in all.
static void add_one_by_one(const filter *row, const request *asked) {
    const hone_conv *conv = row->conv;
    int width = conv->node_window.kernel[1];
    for (int64_t tap = 0; tap < row->taps; tap++) {
        int64_t moved[2];
        int within[2];
        locate_tap(conv, 0, (int)(tap / width), &moved[0], &within[0]);
        locate_tap(conv, 1, (int)(tap % width), &moved[1], &within[1]);
        float *out = asked->weights + (moved[0] * conv->window.kernel[1] + moved[1]) * asked->count;
        int shift = (within[0] * conv->block[1] + within[1]) * row->pixel;
        for (int channel = 0; channel < row->channels; channel++) {
            int place = shift + row->places[channel];
            if (is_wanted(asked, place))
                out[place - asked->begin] +=
                    factor_of(row, channel) *
                    (float)hone_element_float(row->weights->data, row->weights->type,
                                              row->start + channel * row->taps + tap);
        }
    }
}

static bool multiplies_codes(const hone_step *step) {
    return step->kind == HONE_STEP_CONV && step->conv.input.scales;
}

static filter filter_of(const hone_step *step, const hone_part *part, int channel) {
    const hone_conv *conv = &step->conv;
    const hone_node *dequantize = hone_conv_dequantize(part->node);
    filter row = {
        .conv = conv,
        .weights = dequantize ? dequantize->inputs[0] : part->node->inputs[1],
        .scaling = multiplies_codes(step) ? NULL : dequantize,
        .index = channel - part->first,
        .channels = hone_channels_of(part->node->inputs[1]),
        .pixel = hone_channels_of(part->node->inputs[0]),
        .taps = (int64_t)conv->node_window.kernel[0] * conv->node_window.kernel[1],
    };
    row.start = row.index * row.taps * row.channels;
    row.places = conv->channel_places + (size_t)group_of(part, channel) * row.channels;
    return row;
}

void hone_conv_weights(const hone_step *step, int channel, int begin, int count, float *weights) {
    const hone_conv *conv = &step->conv;
    memset(weights, 0, sizeof *weights * conv->window.kernel[0] * conv->window.kernel[1] * count);
    const hone_part *part = part_of(step, channel);
    if (!part)
        return;
    filter row = filter_of(step, part, channel);
    request asked = {begin, count, weights};
    if (hone_conv_is_blocked(conv) || row.taps > RUN)
        add_one_by_one(&row, &asked);
    else
        add_plain(&row, &asked);
    if (conv->input.scales && !multiplies_codes(step))
        for (int64_t i = 0; i < row.taps * count; i++)
            weights[i] *= conv->input.scales[channel];
}

void hone_conv_encode_weights(const hone_conv *conv, const float *weights, size_t count, void *codes) {
    if (conv->input.buffer->type == HONE_E4M3) {
        for (size_t i = 0; i < count; i++)
            ((uint8_t *)codes)[i] = hone_e4m3_from_float(weights[i]);
        return;
    }
    for (size_t i = 0; i < count; i++)
        ((int8_t *)codes)[i] = (int8_t)weights[i];
}

// The planner has made sure that every channel of the filter gives the same answer as its first.
static float multiplier_of(const filter *row, const hone_part *part) {
    const hone_node *dequantize = hone_conv_dequantize(part->node);
    float scale = row->conv->input.scales[row->places[0]];
    return hone_dequantize_factor(dequantize, 1, row->index, 0) *
           (scale / hone_dequantize_factor(dequantize, 2, row->index, 0));
}

float hone_conv_multiplier(const hone_step *step, int channel) {
    const hone_part *part = part_of(step, channel);
    if (!part || !multiplies_codes(step))
        return part ? 1 : 0;
    filter row = filter_of(step, part, channel);
    return multiplier_of(&row, part);
}

// What the zero points add to the filter's sum at one of the node's taps.
static double zeros_at_tap(const filter *row, int64_t tap) {
    const float *zeros = row->conv->input.zeros;
    const int8_t *codes = row->weights->type == HONE_I8 ? row->weights->data : NULL;
    double sum = 0;
    for (int channel = 0; channel < row->channels; channel++) {
        int64_t at = row->start + channel * row->taps + tap;
        sum += zeros[row->places[channel]] *
               (codes ? codes[at] : hone_element_float(row->weights->data, row->weights->type, at));
    }
    return sum;
}

static int classes_along(const hone_conv *conv, int axis) {
    return (conv->cut_before[axis] + 1) * (conv->cut_after[axis] + 1);
}

int hone_conv_border_classes(const hone_conv *conv) {
    return classes_along(conv, 0) * classes_along(conv, 1);
}

static bool is_inside(const hone_conv *conv, int axis, int class, int node_tap) {
    int64_t tap;
    int within;
    locate_tap(conv, axis, node_tap, &tap, &within);
    int afters = conv->cut_after[axis] + 1;
    return tap >= class / afters && tap < conv->window.kernel[axis] - class % afters;
}

static void biases_of(const hone_step *step, int channel, int classes, float *biases, size_t stride) {
    const hone_conv *conv = &step->conv;
    const hone_part *part = part_of(step, channel);
    const hone_value *bias = part ? hone_node_input(part->node, 2) : NULL;
    double plain = bias ? hone_element_float(bias->data, bias->type, channel - part->first) : 0;
    if (!part || !multiplies_codes(step) || !conv->input.zeros) {
        for (int i = 0; i < classes; i++)
            biases[i * stride] = (float)plain;
        return;
    }
    filter row = filter_of(step, part, channel);
    double sums[HONE_MAX_BORDER_CLASSES] = {0};
    int width = conv->node_window.kernel[1];
    int across = classes_along(conv, 1);
    for (int64_t tap = 0; tap < row.taps; tap++) {
        double sum = zeros_at_tap(&row, tap);
        for (int i = 0; i < classes; i++)
            if (is_inside(conv, 0, i / across, (int)(tap / width)) &&
                is_inside(conv, 1, i % across, (int)(tap % width)))
                sums[i] += sum;
    }
    for (int i = 0; i < classes; i++)
        biases[i * stride] = (float)(plain - multiplier_of(&row, part) * sums[i]);
}

void hone_conv_border_biases(const hone_step *step, int channel, float *biases, size_t stride) {
    biases_of(step, channel, hone_conv_border_classes(&step->conv), biases, stride);
}

float hone_conv_bias(const hone_step *step, int channel) {
    float bias;
    biases_of(step, channel, 1, &bias, 1);
    return bias;
}
