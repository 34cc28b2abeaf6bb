// More images from few. Late in a network an image gives only some dozens of rows, and stirs only the
// channels that answer to what it shows. The original says what any image should give, so made-up ones teach
// as much as real ones, as long as they look like photos.
#include <math.h>

#include "base/number.h"
#include "compress/prune.h"
#include "graph/element.h"

enum {
    COLOURS = 3,
    SMALLEST_SIDE = 32,
    ENOUGH_IMAGES = 1000,
    MOST_VIEWS_AN_IMAGE = 15,
};

typedef struct picture {
    const hone_sample_input *input;
    int64_t first; // element
    int height;
    int width;
    int64_t steps[3]; // to the next colour, row and column
} picture;

// The first image of the sample's batch. It has no input if the sample is no batch of colour images.
static picture picture_of(const hone_sample *sample) {
    const hone_sample_input *input = sample->inputs;
    const int64_t *sizes = input->shape.sizes;
    if (sample->input_count != 1 || input->shape.rank != 4 || sizes[0] < 1 ||
        !(hone_type_is_float(input->type) || input->type == HONE_U8))
        return (picture){0};
    if (sizes[1] == COLOURS && hone_min(sizes[2], sizes[3]) >= SMALLEST_SIDE)
        return (picture){input, 0, (int)sizes[2], (int)sizes[3], {sizes[2] * sizes[3], sizes[3], 1}};
    if (sizes[3] == COLOURS && hone_min(sizes[1], sizes[2]) >= SMALLEST_SIDE)
        return (picture){input, 0, (int)sizes[1], (int)sizes[2], {1, sizes[2] * COLOURS, COLOURS}};
    return (picture){0};
}

typedef struct maker {
    const hone_samples *samples;
    uint64_t draws;
} maker;

// From 0 up to 1. The same samples always give the same views.
static float draw(maker *self) {
    self->draws++;
    return (float)(hone_hash(&self->draws, sizeof self->draws, 0) >> 40) * 0x1p-24F;
}

static picture draw_picture(maker *self) {
    const hone_sample *sample = &self->samples->items[(int)(draw(self) * (double)self->samples->count)];
    picture drawn = picture_of(sample);
    const int64_t image = (int64_t)(draw(self) * (double)sample->inputs->shape.sizes[0]);
    drawn.first = image * COLOURS * drawn.height * drawn.width;
    return drawn;
}

// A part of a picture. Pairs are for down and across, in fractions of its sides.
typedef struct crop {
    picture source;
    float start[2];
    float extent[2]; // negative to mirror
    bool turned;     // rows become columns
    int colours[COLOURS];
} crop;

static crop draw_crop(maker *self, float smallest, float largest) {
    crop drawn = {.source = draw_picture(self), .colours = {0, 1, 2}};
    const float side = smallest + (largest - smallest) * draw(self);
    for (int axis = 0; axis < 2; axis++) {
        drawn.extent[axis] = fminf(side * (0.85F + 0.3F * draw(self)), 1);
        drawn.start[axis] = (1 - drawn.extent[axis]) * draw(self);
    }
    if (draw(self) < 0.5F) {
        drawn.start[1] += drawn.extent[1];
        drawn.extent[1] *= -1;
    }
    return drawn;
}

// On its side and in other colours, a thing stirs channels that no sample does.
static crop estrange(maker *self, crop plain) {
    plain.turned = draw(self) < 0.5F;
    const int first = (int)(draw(self) * COLOURS);
    const int step = draw(self) < 0.5F ? 1 : COLOURS - 1;
    for (int i = 0; i < COLOURS; i++)
        plain.colours[i] = (first + i * step) % COLOURS;
    return plain;
}

// Interpolates between the four nearest pixels.
static float colour_at(const crop *part, int colour, float down, float across) {
    const picture *source = &part->source;
    const float y =
        (part->start[0] + part->extent[0] * (part->turned ? across : down)) * (float)(source->height - 1);
    const float x =
        (part->start[1] + part->extent[1] * (part->turned ? down : across)) * (float)(source->width - 1);
    const int64_t top = hone_min((int64_t)y, source->height - 2);
    const int64_t left = hone_min((int64_t)x, source->width - 2);
    const int64_t plane = source->first + part->colours[colour] * source->steps[0];
    float sum = 0;
    for (int64_t row = top; row < top + 2; row++) {
        for (int64_t column = left; column < left + 2; column++) {
            const int64_t at = plane + row * source->steps[1] + column * source->steps[2];
            const float weight = (1 - fabsf(y - (float)row)) * (1 - fabsf(x - (float)column));
            sum += weight * (float)hone_element_float(source->input->data, source->input->type, at);
        }
    }
    return sum;
}

typedef enum view_kind {
    VIEW_STRANGE,
    VIEW_MOSAIC,
    VIEW_BLEND,
    VIEW_CLOSE,
    VIEW_STRANGE_MOSAIC,
    VIEW_WIDE,
    VIEW_KINDS
} view_kind;

// The least and the most of a picture's side that a crop takes.
static const float crop_sides[VIEW_KINDS][2] = {
    [VIEW_STRANGE] = {0.4F, 1},
    [VIEW_MOSAIC] = {0.4F, 1},
    [VIEW_BLEND] = {0.4F, 1},
    [VIEW_CLOSE] = {0.25F, 0.6F},
    [VIEW_STRANGE_MOSAIC] = {0.25F, 0.8F},
    [VIEW_WIDE] = {0.7F, 1},
};

static float view_at(view_kind kind, const crop *parts, int colour, float down, float across) {
    if (kind == VIEW_MOSAIC || kind == VIEW_STRANGE_MOSAIC)
        return colour_at(&parts[2 * (down >= 0.5F) + (across >= 0.5F)], colour, fmodf(2 * down, 1),
                         fmodf(2 * across, 1));
    const float first = colour_at(parts, colour, down, across);
    return kind == VIEW_BLEND ? (first + colour_at(&parts[1], colour, down, across)) / 2 : first;
}

static void paint(maker *self, view_kind kind, picture canvas, void *data) {
    crop parts[4];
    for (int i = 0; i < HONE_COUNT(parts); i++) {
        parts[i] = draw_crop(self, crop_sides[kind][0], crop_sides[kind][1]);
        if (kind == VIEW_STRANGE || kind == VIEW_STRANGE_MOSAIC)
            parts[i] = estrange(self, parts[i]);
    }
    for (int colour = 0; colour < COLOURS; colour++) {
        for (int y = 0; y < canvas.height; y++) {
            for (int x = 0; x < canvas.width; x++) {
                const int64_t at =
                    canvas.first + colour * canvas.steps[0] + y * canvas.steps[1] + x * canvas.steps[2];
                const float number = view_at(kind, parts, colour, (float)y / (float)canvas.height,
                                             (float)x / (float)canvas.width);
                hone_element_set_float(data, canvas.input->type, at, number);
            }
        }
    }
}

static hone_status *make_view(maker *self, view_kind kind, const hone_sample *like, hone_arena *arena,
                              hone_sample *out) {
    hone_sample_input *input = HONE_NEW(arena, hone_sample_input);
    void *data = hone_arena_allocate(arena, hone_dims_bytes(&like->inputs->shape, like->inputs->type), 1);
    if (!input || !data)
        return hone_out_of_memory();
    *input = (hone_sample_input){like->inputs->type, like->inputs->shape, data};
    picture canvas = picture_of(like);
    for (int64_t image = 0; image < input->shape.sizes[0]; image++) {
        canvas.first = image * COLOURS * canvas.height * canvas.width;
        paint(self, kind, canvas, data);
    }
    *out = (hone_sample){like->name, input, 1};
    return NULL;
}

int hone_count_with_views(const hone_samples *samples) {
    int64_t images = 0;
    for (int i = 0; i < samples->count; i++) {
        if (!picture_of(&samples->items[i]).input)
            return samples->count;
        images += samples->items[i].inputs->shape.sizes[0];
    }
    const int64_t count = (int64_t)samples->count * ENOUGH_IMAGES / hone_max(images, 1);
    return (int)hone_min(hone_max(count, samples->count),
                         (int64_t)samples->count * (1 + MOST_VIEWS_AN_IMAGE));
}

hone_status *hone_samples_with_views(const hone_samples *samples, hone_arena *arena, hone_samples *out) {
    const int count = hone_count_with_views(samples);
    *out = (hone_samples){.items = HONE_NEW_ARRAY(arena, hone_sample, count), .count = count};
    if (!out->items)
        return hone_out_of_memory();
    maker self = {.samples = samples};
    for (int i = 0; i < samples->count; i++)
        out->items[i] = samples->items[i];
    // Views of one shape are neighbours, since each change of shape costs a replay a new plan.
    for (int64_t i = 0, views = count - samples->count; i < views; i++)
        HONE_CHECK(make_view(&self, (view_kind)(i % VIEW_KINDS), &samples->items[i * samples->count / views],
                             arena, &out->items[samples->count + i]));
    return NULL;
}
