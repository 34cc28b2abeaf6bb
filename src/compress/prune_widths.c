// Narrows groups a step at a time until few enough weights are left. With samples the next step is the one
// that saves most, in weights and multiply-adds, for its error. Without, all groups shrink in proportion.
// A step that goes well past the target is taken only if every other goes further.
#include <math.h>

#include "base/number.h"
#include "compress/prune_rank.h"

#define LEAST_OF_THE_TARGET 0.95

enum {
    FINEST_STEP = 8,
    NARROWEST_SHARE = 4 // a group keeps a quarter at least
};

typedef struct narrowing {
    hone_pruner *pruner;
    hone_layer *layers; // as they would be
    hone_ranking *rankings;
    int *widths; // by group
} narrowing;

typedef struct step {
    int group;
    int width; // after it
    double shortfall;
    double price;
} step;

#define NO_STEP ((step){.group = -1, .shortfall = INFINITY, .price = INFINITY})

// Tensor cores take 16 channels at a time, and wide layers are cut into tiles of 32 or 64.
static int width_step(int width) {
    return width > 256 ? 64 : width > 64 ? 32 : width > 16 ? 16 : 8;
}

static int multiple_below(int width, int unit) {
    return (width - 1) / unit * unit;
}

static int next_width(int width) {
    return multiple_below(width, width_step(width));
}

static hone_status *rank_group(narrowing *self, int index) {
    hone_pruner *pruner = self->pruner;
    const hone_group *group = &pruner->channels.groups[index];
    int narrowest = group->count;
    while (next_width(narrowest) >= hone_max(group->count / NARROWEST_SHARE, 8))
        narrowest = next_width(narrowest);
    for (int i = 0; i < group->writer_count; i++)
        if (hone_pruner_spares(pruner, &pruner->layers[group->writers[i].layer]))
            narrowest = group->count;
    self->widths[index] = group->count;
    hone_ranking *ranking = &self->rankings[index];
    ranking->count = group->count - narrowest;
    ranking->members = HONE_NEW_ARRAY(&pruner->arena, int, ranking->count);
    ranking->errors = HONE_NEW_ARRAY(&pruner->arena, double, ranking->count + 1);
    if (!ranking->members || !ranking->errors)
        return hone_out_of_memory();
    return ranking->count ? hone_rank_channels(pruner, group, ranking) : NULL;
}

// The weights in one channel of the group, with each layer's counted `positions` times if so asked.
static double channel_size(const narrowing *self, const hone_group *group, bool by_positions) {
    double size = 0;
    for (int i = 0; i < group->reader_count + group->writer_count; i++) {
        const bool reads = i < group->reader_count;
        const int index = reads ? group->readers[i].layer : group->writers[i - group->reader_count].layer;
        const hone_layer *layer = &self->layers[index];
        size += (double)layer->taps * (reads ? layer->outputs : layer->channels) *
                (by_positions ? hone_pruner_positions(self->pruner, &self->pruner->layers[index]) : 1);
    }
    return size;
}

static double share_left(const narrowing *self) {
    int64_t count = 0;
    for (int i = 0; i < self->pruner->layer_count; i++)
        count += hone_layer_size(&self->layers[i]);
    return (double)count / (double)self->pruner->result->summary.weights_before;
}

static void change_layers(const narrowing *self, int index, int change) {
    const hone_group *group = &self->pruner->channels.groups[index];
    for (int i = 0; i < group->reader_count; i++)
        self->layers[group->readers[i].layer].channels += change;
    for (int i = 0; i < group->writer_count; i++)
        self->layers[group->writers[i].layer].outputs += change;
}

static double share_at(const narrowing *self, int index, int width) {
    const int change = width - self->widths[index];
    change_layers(self, index, change);
    const double share = share_left(self);
    change_layers(self, index, -change);
    return share;
}

// How far the share is below the least that counts as near the target.
static double shortfall_of(const narrowing *self, double share) {
    return fmax(self->pruner->settings.keep * LEAST_OF_THE_TARGET - share, 0);
}

static double price_at(const narrowing *self, int index, int width) {
    const hone_group *group = &self->pruner->channels.groups[index];
    const hone_ranking *ranking = &self->rankings[index];
    const int before = group->count - self->widths[index];
    const int after = group->count - width;
    if (!self->pruner->samples.count)
        return (before + after) / (double)group->count;
    const hone_pruning_summary *whole = &self->pruner->result->summary;
    const double saving = channel_size(self, group, false) / (double)whole->weights_before +
                          channel_size(self, group, true) / whole->multiply_adds_before;
    return (ranking->errors[after] - ranking->errors[before]) / (saving * (after - before));
}

// The group's next step, which is finer than usual if the usual one would go well past the target.
static step step_of(const narrowing *self, int index) {
    const int width = self->widths[index];
    if (self->pruner->channels.groups[index].count - next_width(width) > self->rankings[index].count)
        return NO_STEP;
    step next = {.group = index, .shortfall = INFINITY};
    for (int unit = width_step(width); unit >= FINEST_STEP && next.shortfall > 0; unit /= 2) {
        next.width = multiple_below(width, unit);
        next.shortfall = shortfall_of(self, share_at(self, index, next.width));
    }
    next.price = price_at(self, index, next.width);
    return next.price < INFINITY ? next : NO_STEP;
}

static void take_step(const narrowing *self, step next) {
    change_layers(self, next.group, next.width - self->widths[next.group]);
    self->widths[next.group] = next.width;
}

// When even the finest last step went too far, other groups get channels back, the dearest first.
static void give_back(const narrowing *self) {
    while (shortfall_of(self, share_left(self)) > 0) {
        step best = {.group = -1, .price = -INFINITY};
        for (int i = 0; i < self->pruner->channels.group_count; i++) {
            const int width =
                (int)hone_min(self->widths[i] + FINEST_STEP, self->pruner->channels.groups[i].count);
            if (width == self->widths[i] || share_at(self, i, width) > self->pruner->settings.keep)
                continue;
            const double price = price_at(self, i, width);
            if (price > best.price)
                best = (step){.group = i, .width = width, .price = price};
        }
        if (best.group < 0)
            return;
        take_step(self, best);
    }
}

static void mark_removed(const narrowing *self, int index) {
    const hone_channels *channels = &self->pruner->channels;
    const hone_group *group = &channels->groups[index];
    for (int i = 0; i < group->count - self->widths[index]; i++)
        channels->items[group->members[self->rankings[index].members[i]]].heir = -1;
}

static hone_status *narrow(const narrowing *self) {
    while (share_left(self) > self->pruner->settings.keep) {
        step best = NO_STEP;
        for (int i = 0; i < self->pruner->channels.group_count; i++) {
            const step next = step_of(self, i);
            if (next.shortfall < best.shortfall ||
                (next.shortfall == best.shortfall && next.price < best.price))
                best = next;
        }
        if (best.group < 0)
            return hone_error(
                HONE_INVALID_ARGUMENT,
                "the least that can be kept is %.2f of the weights: a layer keeps a quarter of its "
                "channels, all that reach an output or an operator that mixes them, and all outputs of a "
                "ConvTranspose or a 3-D Conv",
                ceil(share_left(self) * 100) / 100);
        take_step(self, best);
    }
    return NULL;
}

hone_status *hone_prune_choose_widths(hone_pruner *pruner) {
    const int count = pruner->channels.group_count;
    narrowing self = {.pruner = pruner,
                      .layers = HONE_NEW_ARRAY(&pruner->arena, hone_layer, pruner->layer_count),
                      .rankings = HONE_NEW_ARRAY(&pruner->arena, hone_ranking, count),
                      .widths = HONE_NEW_ARRAY(&pruner->arena, int, count)};
    if (!self.layers || !self.rankings || !self.widths)
        return hone_out_of_memory();
    for (int i = 0; i < pruner->layer_count; i++)
        self.layers[i] = pruner->layers[i];
    for (int i = 0; i < count; i++) {
        HONE_CHECK(rank_group(&self, i));
        hone_progress(pruner->listener, "ranking", i + 1, count);
    }
    HONE_CHECK(narrow(&self));
    give_back(&self);
    for (int i = 0; i < count; i++)
        mark_removed(&self, i);
    return NULL;
}
