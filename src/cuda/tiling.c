// Tilings as text, and the facts about them that every family shares.
#include "cuda/tiling.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "cuda/family.h"

enum {
    LARGEST_FIELD = 4096
};

static const char *const kind_names[] = {"plain", "flat",   "im2col", "strip",
                                         "rows",  "gather", "patch",  "wmma"};

// A bit for each kind.
enum {
    HOPPER_KINDS =
        1 << HONE_TILING_FLAT | 1 << HONE_TILING_IM2COL | 1 << HONE_TILING_STRIP | 1 << HONE_TILING_ROWS,
    WARP_KINDS = 1 << HONE_TILING_GATHER | 1 << HONE_TILING_PATCH | 1 << HONE_TILING_WMMA,
    ALL_KINDS = 1 << HONE_TILING_PLAIN | HOPPER_KINDS | WARP_KINDS,
};

static const struct {
    const char *name;
    size_t offset;
    int kinds;
} fields[] = {
    {"pixels", offsetof(hone_tiling, pixels), ALL_KINDS},
    {"channels", offsetof(hone_tiling, channels), ALL_KINDS},
    {"weights-first", offsetof(hone_tiling, weights_first), HOPPER_KINDS},
    {"groups", offsetof(hone_tiling, groups), HOPPER_KINDS},
    {"warp-pixels", offsetof(hone_tiling, warp_pixels), WARP_KINDS},
    {"warp-channels", offsetof(hone_tiling, warp_channels), WARP_KINDS},
    {"across", offsetof(hone_tiling, across), HOPPER_KINDS | WARP_KINDS},
    {"chunk", offsetof(hone_tiling, chunk), HOPPER_KINDS | WARP_KINDS},
    {"taps", offsetof(hone_tiling, taps), WARP_KINDS},
    {"ring", offsetof(hone_tiling, ring), WARP_KINDS},
    {"blocks", offsetof(hone_tiling, blocks), HOPPER_KINDS},
    {"split", offsetof(hone_tiling, split), HOPPER_KINDS | WARP_KINDS},
};

// These may follow, in any order, and are written only when they are 1.
static const struct {
    const char *name;
    size_t offset;
} switches[] = {
    {"turns", offsetof(hone_tiling, turns)},
    {"staged", offsetof(hone_tiling, staged)},
    {"paired", offsetof(hone_tiling, paired)},
    {"sparse", offsetof(hone_tiling, sparse)},
};

static bool is_among(hone_tiling_kind kind, int kinds) {
    return kinds >> kind & 1;
}

void hone_tiling_print(const hone_tiling *tiling, char text[HONE_TILING_TEXT]) {
    int used = snprintf(text, HONE_TILING_TEXT, "%s", kind_names[tiling->kind]);
    for (int i = 0; i < HONE_COUNT(fields); i++) {
        if (!is_among(tiling->kind, fields[i].kinds))
            continue;
        int value;
        memcpy(&value, (const char *)tiling + fields[i].offset, sizeof value);
        used += snprintf(text + used, (size_t)(HONE_TILING_TEXT - used), " %s=%d", fields[i].name, value);
    }
    for (int i = 0; i < HONE_COUNT(switches); i++) {
        int value;
        memcpy(&value, (const char *)tiling + switches[i].offset, sizeof value);
        if (value)
            used += snprintf(text + used, (size_t)(HONE_TILING_TEXT - used), " %s=1", switches[i].name);
    }
}

// Steps over blanks and then over `word`, if that is what follows.
static bool take(const char **cursor, const char *word) {
    *cursor += strspn(*cursor, " \t");
    if (strncmp(*cursor, word, strlen(word)) != 0)
        return false;
    *cursor += strlen(word);
    return true;
}

static hone_status *parse_switches(const char *text, hone_tiling *out) {
    while (text[strspn(text, " \t")]) {
        int i = 0;
        while (i < HONE_COUNT(switches) && !take(&text, switches[i].name))
            i++;
        if (i == HONE_COUNT(switches))
            return hone_error(HONE_INVALID_ARGUMENT, "unexpected '%.20s' after the tiling", text);
        if (!take(&text, "=") || !(take(&text, "0") || take(&text, "1")))
            return hone_error(HONE_INVALID_ARGUMENT, "expected '%s=' and 0 or 1", switches[i].name);
        const int value = text[-1] == '1';
        memcpy((char *)out + switches[i].offset, &value, sizeof value);
    }
    return NULL;
}

hone_status *hone_tiling_parse(const char *text, hone_tiling *out) {
    int kind = 0;
    while (kind < HONE_COUNT(kind_names) && !take(&text, kind_names[kind]))
        kind++;
    if (kind == HONE_COUNT(kind_names))
        return hone_error(HONE_INVALID_ARGUMENT,
                          "a tiling starts with plain, flat, im2col, strip, rows, gather, patch or wmma");
    *out = (hone_tiling){.kind = (hone_tiling_kind)kind};
    for (int i = 0; i < HONE_COUNT(fields); i++) {
        if (!is_among(out->kind, fields[i].kinds))
            continue;
        char *end = NULL;
        const long number = take(&text, fields[i].name) && take(&text, "=") ? strtol(text, &end, 10) : -1;
        if (number < 0 || number > LARGEST_FIELD || end == text)
            return hone_error(HONE_INVALID_ARGUMENT, "expected '%s=' and a number up to %d", fields[i].name,
                              LARGEST_FIELD);
        const int value = (int)number;
        memcpy((char *)out + fields[i].offset, &value, sizeof value);
        text = end;
    }
    return parse_switches(text, out);
}

const hone_cuda_family *hone_tiling_family(const hone_tiling *tiling) {
    if (is_among(tiling->kind, WARP_KINDS))
        return &hone_warp_family;
    return tiling->kind == HONE_TILING_PLAIN ? &hone_plain_family : &hone_hopper_family;
}

const char *hone_tiling_why_plain(const hone_cuda_device *device, const hone_step *step) {
    if (device->family == &hone_plain_family)
        return "the kernel family is plain";
    return device->family->why_not(device, step);
}

const char *hone_why_too_coarse(const hone_step *step) {
    if (step->conv.full_sums && step->conv.input.buffer->type == HONE_E4M3)
        return "tensor cores keep only about 14 bits of an FP8 sum; any precision but fp32 would use them";
    return NULL;
}

bool hone_tiling_fits(const hone_cuda_device *device, const hone_step *step, const hone_tiling *tiling) {
    if (tiling->sparse && (!step->conv.sparse || device->dense || tiling->kind == HONE_TILING_PLAIN))
        return false;
    const hone_cuda_family *family = hone_tiling_family(tiling);
    return (family == device->family || family == &hone_plain_family) && !family->why_not(device, step) &&
           family->fits(device, step, tiling);
}

static void input_range(const hone_step *step, int tile_channels, int tile, int *begin, int *end) {
    *begin = 0;
    *end = step->conv.input.channels;
    if (step->conv.groups == 1)
        return;
    const int first = tile * tile_channels;
    hone_conv_input_range(step, first, (int)hone_min(tile_channels, step->result.channels - first), begin,
                          end);
}

int hone_tiling_span(const hone_step *step, int tile_channels) {
    const int tiles = step->conv.groups == 1 ? 1 : (int)hone_divide_up(step->result.channels, tile_channels);
    int span = HONE_CHANNEL_GROUP;
    for (int tile = 0; tile < tiles; tile++) {
        int begin;
        int end;
        input_range(step, tile_channels, tile, &begin, &end);
        span = (int)hone_max(span, end - begin);
    }
    return span;
}

int hone_tiling_span_start(const hone_step *step, int tile_channels, int tile) {
    int begin;
    int end;
    input_range(step, tile_channels, tile, &begin, &end);
    return begin;
}
