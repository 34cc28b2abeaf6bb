// Gives images their buffers. Each reader demands some spans in one range of channels. From the widest demand
// to the narrowest, the spans are either found lying together already, or get a new buffer that their roots
// store into.
#include <stdlib.h>

#include "plan/planner.h"

// A span widened to whole channel groups.
typedef struct range {
    hone_span span;
    int order;   // of its first channel among the demand's spans
    int place;   // in the buffer
    int channel; // the value's, for the first channel of the span that it was widened from
} range;

typedef struct demand {
    int id;
    const hone_value *value;
    const hone_span *spans;
    int span_count;
    const hone_expr *size[3]; // batch, height and width
    bool in_order;
    const hone_grid *grid; // for codes, or NULL
    range *ranges;
    int range_count;
    int64_t channels;
    hone_image *image; // to fill in
    hone_conv *conv;   // or NULL; its channel_places are filled in too
} demand;

typedef struct demand_list {
    demand *items;
    int count;
} demand_list;

static int compare_sources(const hone_span *a, const hone_span *b) {
    if (a->root != b->root)
        return a->root->id - b->root->id;
    return a->repeat[0] != b->repeat[0] ? a->repeat[0] - b->repeat[0] : a->repeat[1] - b->repeat[1];
}

static int by_source(const void *left, const void *right) {
    const range *a = left;
    const range *b = right;
    int sources = compare_sources(&a->span, &b->span);
    return sources ? sources : a->span.first - b->span.first;
}

static int by_order(const void *left, const void *right) {
    return ((const range *)left)->order - ((const range *)right)->order;
}

// Joins the ranges of one root that touch or overlap. The rest keep their order, so that a Concat of the
// first few of them can share the buffer.
static void merge_ranges(demand *wanted) {
    range *ranges = wanted->ranges;
    qsort(ranges, wanted->range_count, sizeof *ranges, by_source);
    int count = 1;
    for (int i = 1; i < wanted->range_count; i++) {
        range *last = &ranges[count - 1];
        const hone_span *span = &ranges[i].span;
        if (compare_sources(&last->span, span) != 0 || span->first > last->span.first + last->span.count) {
            ranges[count++] = ranges[i];
            continue;
        }
        last->span.count = (int)hone_max(last->span.count, span->first + span->count - last->span.first);
        last->order = (int)hone_min(last->order, ranges[i].order);
    }
    wanted->range_count = count;
    qsort(ranges, count, sizeof *ranges, by_order);
}

static hone_status *add_demand(hone_planner *planner, demand_list *list, demand wanted) {
    wanted.id = list->count;
    wanted.range_count = wanted.span_count;
    wanted.ranges = HONE_NEW_ARRAY(&planner->scratch, range, wanted.span_count);
    demand *items = hone_arena_grow(&planner->scratch, list->items, list->count, sizeof *items);
    if (!wanted.ranges || !items)
        return hone_out_of_memory();
    // Two spans of one root may have different scales, so ranges of codes are never merged.
    wanted.in_order |= wanted.grid != NULL;
    for (int i = 0, channel = 0; i < wanted.span_count; channel += wanted.spans[i++].count) {
        hone_span span = wanted.spans[i];
        int end = hone_padded_channels(planner, span.first + span.count);
        span.first -= span.first % planner->plan->group;
        span.count = end - span.first;
        wanted.ranges[i] = (range){.span = span, .order = i, .channel = channel};
    }
    if (!wanted.in_order)
        merge_ranges(&wanted);
    for (int i = 0; i < wanted.range_count; i++)
        wanted.channels += wanted.ranges[i].span.count;
    items[list->count++] = wanted;
    list->items = items;
    return NULL;
}

static demand demand_for(const hone_planner *planner, const hone_value *value, bool codes,
                         hone_image *image) {
    const hone_value_state *state = hone_value_state_of(planner, value);
    const hone_grid *grid = codes && state->grid.type != HONE_NO_TYPE ? &state->grid : NULL;
    if (state->span_count == 0 && state->unrounded)
        state = hone_value_state_of(planner, *state->unrounded);
    const hone_expr *const *dims = value->shape.dims;
    return (demand){
        .value = value,
        .spans = state->spans,
        .span_count = state->span_count,
        .size = {dims[0], dims[2], dims[3]},
        .in_order = true,
        .grid = grid,
        .image = image,
    };
}

static hone_status *demand_input(hone_planner *planner, demand_list *list, const hone_region *region) {
    hone_step *step = region->step;
    bool codes = hone_node_state_of(planner, step->nodes[0])->reads_codes;
    if (step->kind == HONE_STEP_POOL)
        return add_demand(planner, list, demand_for(planner, region->input, codes, &step->pool.input));
    if (step->kind == HONE_STEP_NORM)
        return add_demand(planner, list, demand_for(planner, region->input, codes, &step->norm.input));
    if (step->kind == HONE_STEP_GATE)
        return add_demand(planner, list, demand_for(planner, region->input, codes, &step->gate.input));
    if (step->kind == HONE_STEP_ATTENTION) {
        hone_image *images[] = {&step->attention.query, &step->attention.key, &step->attention.value};
        for (int i = 0; i < HONE_COUNT(images); i++)
            HONE_CHECK(
                add_demand(planner, list, demand_for(planner, step->nodes[0]->inputs[i], codes, images[i])));
        return NULL;
    }

    demand wanted = demand_for(planner, region->input, codes, &step->conv.input);
    wanted.conv = &step->conv;
    wanted.in_order = step->kind == HONE_STEP_DEPTHWISE;
    if (hone_conv_is_blocked(&step->conv)) {
        hone_region *map =
            hone_blocked_image(planner, hone_value_to_block(planner, region), step->conv.block);
        const hone_result *result = &map->step->result;
        hone_span *span = HONE_NEW(&planner->scratch, hone_span);
        if (!span)
            return hone_out_of_memory();
        *span = (hone_span){map, 0, result->parts[0].count, {1, 1}};
        wanted.spans = span;
        wanted.span_count = 1;
        wanted.size[1] = result->height;
        wanted.size[2] = result->width;
    }
    return add_demand(planner, list, wanted);
}

static hone_status *demand_for_maps(hone_planner *planner, demand_list *list, const hone_value *value) {
    hone_value_state *state = hone_value_state_of(planner, value);
    if (!state->loaded || state->buffer)
        return NULL;
    if (value->producer->op == HONE_OP_Quantize && state->grid.type != HONE_NO_TYPE)
        state->rounding = value->producer;
    return add_demand(planner, list, demand_for(planner, value, state->rounding != NULL, &state->image));
}

static hone_status *list_demands(hone_planner *planner, demand_list *list) {
    for (int i = 0; i < planner->region_count; i++) {
        const hone_region *region = planner->regions[i];
        if (!region->needed || !region->input)
            continue;
        HONE_CHECK(demand_input(planner, list, region));
        hone_result *result = &region->step->result;
        for (int k = 0; k < result->operand_count; k++)
            if (!result->operands[k].per_channel)
                HONE_CHECK(
                    add_demand(planner, list,
                               demand_for(planner, region->operands[k], true, &result->operands[k].image)));
    }
    for (int position = 0; position < planner->node_count; position++) {
        const hone_node *node = planner->order[position];
        for (int i = 0; i < node->output_count; i++)
            HONE_CHECK(demand_for_maps(planner, list, node->outputs[i]));
    }
    return NULL;
}

// Where the store puts the span, or -1 if it does not hold all of it.
static int place_in(const hone_store *store, const hone_span *span) {
    if (store->repeat[0] != span->repeat[0] || store->repeat[1] != span->repeat[1] ||
        span->first < store->first || span->first + span->count > store->first + store->target.channels)
        return -1;
    return store->target.offset + span->first - store->first;
}

// The same for any store into the buffer. `required` is the only place that will do, unless it is -1.
static int find_place(const hone_buffer *buffer, const hone_span *span, int required) {
    const hone_result *result = &span->root->step->result;
    for (int i = 0; i < result->store_count; i++) {
        int place = result->stores[i].target.buffer == buffer ? place_in(&result->stores[i], span) : -1;
        if (place >= 0 && (required < 0 || place == required))
            return place;
    }
    return -1;
}

// The lanes of the buffer that hold the range's own span, and not the neighbours that it was widened by.
static void own_lanes(const demand *wanted, const range *placed, int *first, int *count) {
    const hone_span *span = &wanted->spans[placed->order];
    *first = placed->place + span->first - placed->span.first;
    *count = span->count;
}

// A blocked image repeats its value's channels, hence the remainders here and below.
static bool has_scales(const demand *wanted, const hone_buffer *buffer) {
    const hone_grid *grid = wanted->grid;
    if (!grid || buffer->type != grid->type)
        return !grid && !buffer->scales;
    for (int i = 0; i < wanted->range_count; i++) {
        int first;
        int count;
        own_lanes(wanted, &wanted->ranges[i], &first, &count);
        for (int k = 0; k < count; k++) {
            int channel = (wanted->ranges[i].channel + k) % grid->count;
            if (buffer->scales[first + k] != grid->scales[channel] ||
                buffer->zeros[first + k] != grid->zeros[channel])
                return false;
        }
    }
    return true;
}

// Other lanes get the first channel's, so that a tensor with one scale makes a buffer with one.
static hone_status *give_scales(hone_planner *planner, const demand *wanted, hone_buffer *buffer) {
    const hone_grid *grid = wanted->grid;
    buffer->scales = HONE_NEW_ARRAY(&planner->plan->arena, float, buffer->pitch);
    buffer->zeros = HONE_NEW_ARRAY(&planner->plan->arena, float, buffer->pitch);
    if (!buffer->scales || !buffer->zeros)
        return hone_out_of_memory();
    for (int lane = 0; lane < buffer->pitch; lane++) {
        buffer->scales[lane] = grid->scales[0];
        buffer->zeros[lane] = grid->zeros[0];
    }
    for (int i = 0; i < wanted->range_count; i++) {
        int first;
        int count;
        own_lanes(wanted, &wanted->ranges[i], &first, &count);
        for (int k = 0; k < count; k++) {
            int channel = (wanted->ranges[i].channel + k) % grid->count;
            buffer->scales[first + k] = grid->scales[channel];
            buffer->zeros[first + k] = grid->zeros[channel];
        }
    }
    return NULL;
}

// Whether the ranges fill one stretch of the store's buffer, with the first where this store puts it. Nothing
// else may lie between them: it might be written later, or be infinite, which a zero weight does not cancel.
static bool lies_together(demand *wanted, const hone_store *store, int *offset) {
    int begin = place_in(store, &wanted->ranges[0].span);
    if (begin < 0)
        return false;
    wanted->ranges[0].place = begin;
    int end = begin + wanted->ranges[0].span.count;
    for (int i = 1; i < wanted->range_count; i++) {
        range *next = &wanted->ranges[i];
        next->place = find_place(store->target.buffer, &next->span, wanted->in_order ? end : -1);
        if (next->place < 0)
            return false;
        begin = (int)hone_min(begin, next->place);
        end = (int)hone_max(end, next->place + next->span.count);
    }
    *offset = begin;
    return end - begin == wanted->channels && has_scales(wanted, store->target.buffer);
}

static hone_status *count_elements(hone_planner *planner, const char *name, const hone_expr *const size[3],
                                   int64_t pitch, const hone_expr **out) {
    hone_exprs *exprs = &planner->graph->exprs;
    double elements = (double)pitch;
    for (int i = 0; i < 3; i++)
        elements *= (double)size[i]->upper;
    if (elements > INT32_MAX)
        return hone_error(
            HONE_UNSUPPORTED,
            "tensor '%s' is too large: with its channels padded to %lld, an image must have fewer "
            "than 2^31 elements",
            name, (long long)pitch);
    *out = hone_expr_affine(exprs, hone_expr_product(exprs, size, 3), pitch, 0);
    return NULL;
}

// Sizes that only the graph's conditions make equal may have different bounds, and each must fit.
static hone_status *make_image(hone_planner *planner, const hone_buffer *buffer,
                               const hone_expr *const size[3], int offset, int channels, hone_image *out) {
    const hone_expr *elements = NULL;
    HONE_CHECK(count_elements(planner, buffer->name, size, buffer->pitch, &elements));
    size_t bytes = (size_t)(size[0]->upper * size[1]->upper * size[2]->upper) * buffer->pitch;
    bytes *= hone_type_size(buffer->type);
    if (bytes > buffer->bytes)
        planner->plan->buffers[buffer->id]->bytes = bytes;
    *out = (hone_image){buffer, size[0], size[1], size[2], buffer->pitch, offset, channels, NULL, NULL};
    if (!buffer->scales)
        return NULL;
    out->scales = buffer->scales + offset;
    for (int i = 0; i < channels; i++)
        if (buffer->zeros[offset + i] != 0)
            out->zeros = buffer->zeros + offset;
    return NULL;
}

static hone_status *add_store(hone_planner *planner, const hone_buffer *buffer, const range *stored) {
    hone_exprs *exprs = &planner->graph->exprs;
    const hone_span *span = &stored->span;
    hone_result *result = &span->root->step->result;
    hone_store *stores =
        hone_arena_grow(&planner->plan->arena, result->stores, result->store_count, sizeof *stores);
    if (!stores)
        return hone_out_of_memory();
    result->stores = stores;
    hone_store *store = &stores[result->store_count++];
    *store = (hone_store){.first = span->first, .repeat = {span->repeat[0], span->repeat[1]}};
    const hone_expr *size[3] = {result->batch, hone_expr_affine(exprs, result->height, span->repeat[0], 0),
                                hone_expr_affine(exprs, result->width, span->repeat[1], 0)};
    return make_image(planner, buffer, size, stored->place, span->count, &store->target);
}

static hone_status *add_buffer(hone_planner *planner, demand *wanted, const hone_buffer **out) {
    hone_buffer fields = {
        .name = wanted->value->name,
        .space = HONE_SPACE_ARENA,
        .type = wanted->grid ? wanted->grid->type : hone_image_type(planner, wanted->value),
    };
    HONE_CHECK(count_elements(planner, fields.name, wanted->size, wanted->channels, &fields.elements));
    fields.pitch = (int)wanted->channels;
    hone_buffer *buffer = NULL;
    HONE_CHECK(hone_buffer_add(planner, &fields, &buffer));
    int place = 0;
    for (int i = 0; i < wanted->range_count; i++) {
        wanted->ranges[i].place = place;
        place += wanted->ranges[i].span.count;
    }
    if (wanted->grid)
        HONE_CHECK(give_scales(planner, wanted, buffer));
    for (int i = 0; i < wanted->range_count; i++)
        HONE_CHECK(add_store(planner, buffer, &wanted->ranges[i]));
    *out = buffer;
    return NULL;
}

static const range *range_of(const demand *wanted, int index) {
    const hone_span *span = &wanted->spans[index];
    const range *found = wanted->in_order ? &wanted->ranges[index] : wanted->ranges;
    while (compare_sources(&found->span, span) != 0 || span->first < found->span.first ||
           span->first >= found->span.first + found->span.count)
        found++;
    return found;
}

static hone_status *list_places(hone_planner *planner, const demand *wanted) {
    int channels = hone_channels_of(wanted->value);
    int *places = HONE_NEW_ARRAY(&planner->plan->arena, int, channels);
    if (!places)
        return hone_out_of_memory();
    int channel = 0;
    for (int i = 0; i < wanted->span_count; i++) {
        const hone_span *span = &wanted->spans[i];
        const range *home = range_of(wanted, i);
        int first = home->place - wanted->image->offset + span->first - home->span.first;
        // A blocked image has more channels than its value.
        for (int k = 0; k < span->count && channel < channels; k++)
            places[channel++] = first + k;
    }
    wanted->conv->channel_places = places;
    return NULL;
}

static hone_status *serve(hone_planner *planner, demand *wanted) {
    const hone_result *first = &wanted->ranges[0].span.root->step->result;
    const hone_buffer *buffer = NULL;
    int offset = 0;
    for (int i = 0; i < first->store_count && !buffer; i++)
        if (lies_together(wanted, &first->stores[i], &offset))
            buffer = first->stores[i].target.buffer;
    if (!buffer) {
        offset = 0;
        HONE_CHECK(add_buffer(planner, wanted, &buffer));
    }
    HONE_CHECK(make_image(planner, buffer, wanted->size, offset, (int)wanted->channels, wanted->image));
    return wanted->conv ? list_places(planner, wanted) : NULL;
}

// On a tie the fussier reader goes first, since the other can use its buffer.
static int widest_first(const void *left, const void *right) {
    const demand *a = left;
    const demand *b = right;
    if (a->channels != b->channels)
        return a->channels > b->channels ? -1 : 1;
    return a->in_order != b->in_order ? b->in_order - a->in_order : a->id - b->id;
}

hone_status *hone_plan_layout(hone_planner *planner) {
    demand_list list = {0};
    HONE_CHECK(list_demands(planner, &list));
    if (list.count)
        qsort(list.items, list.count, sizeof *list.items, widest_first);
    for (int i = 0; i < list.count; i++)
        HONE_CHECK(serve(planner, &list.items[i]));
    for (int i = 0; i < planner->region_count; i++)
        if (planner->regions[i]->step->kind == HONE_STEP_CONV)
            hone_conv_count_cuts(&planner->regions[i]->step->conv);
    return NULL;
}
