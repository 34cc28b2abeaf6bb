// Lists each step's accesses to memory, the dependencies that follow, and the clocks that `waits` gives.
#include "plan/access.h"

typedef struct collector {
    hone_arena *arena;
    hone_accesses *accesses;
    const hone_step *step;
    int *loaded_by; // by buffer id: one more than the last step that has a LOAD from it
} collector;

static hone_status *append_access(hone_arena *arena, hone_access_list *list, const hone_access *access) {
    hone_access *items = hone_arena_grow(arena, list->items, list->count, sizeof *items);
    if (!items)
        return hone_out_of_memory();
    items[list->count++] = *access;
    list->items = items;
    return NULL;
}

static hone_status *append_id(hone_arena *arena, hone_id_list *list, int id) {
    int *items = hone_arena_grow(arena, list->items, list->count, sizeof *items);
    if (!items)
        return hone_out_of_memory();
    items[list->count++] = id;
    list->items = items;
    return NULL;
}

static hone_status *touch(collector *at, const hone_buffer *buffer, int begin, int count, bool writes) {
    hone_access access = {buffer, at->step->id, begin, begin + count, writes};
    if (writes)
        HONE_CHECK(append_access(at->arena, &at->accesses->writes[buffer->id], &access));
    return append_access(at->arena, &at->accesses->of_step[at->step->id], &access);
}

static hone_status *touch_image(collector *at, const hone_image *image, bool writes) {
    return touch(at, image->buffer, image->offset, image->channels, writes);
}

static hone_status *touch_all(collector *at, const hone_buffer *buffer, bool writes) {
    return touch(at, buffer, 0, buffer->pitch ? buffer->pitch : 1, writes);
}

static hone_status *touch_loaded(collector *at, const hone_buffer *buffer) {
    if (at->loaded_by[buffer->id] == at->step->id + 1)
        return NULL;
    at->loaded_by[buffer->id] = at->step->id + 1;
    const hone_map *map = &at->step->map;
    bool listed = false;
    for (int i = 0; i < map->image_count; i++) {
        if (map->images[i].buffer != buffer)
            continue;
        HONE_CHECK(touch_image(at, &map->images[i], false));
        listed = true;
    }
    return listed ? NULL : touch_all(at, buffer, false);
}

static hone_status *collect_map(collector *at, const hone_map *map) {
    for (int i = 0; i < map->piece_count; i++) {
        const hone_formula *formula = &map->pieces[i].formula;
        for (int k = 0; k < formula->count; k++)
            if (formula->terms[k].op == HONE_TERM_LOAD)
                HONE_CHECK(touch_loaded(at, formula->terms[k].buffer));
    }
    return map->output ? touch_all(at, map->output, true) : NULL;
}

static hone_status *collect_nms(collector *at, const hone_nms *nms) {
    HONE_CHECK(touch_all(at, nms->boxes, false));
    HONE_CHECK(touch_all(at, nms->scores, false));
    HONE_CHECK(touch_all(at, nms->classes, false));
    HONE_CHECK(touch_all(at, nms->detections, true));
    HONE_CHECK(touch_all(at, nms->counts, true));
    return touch_all(at, nms->scratch, true);
}

static hone_status *collect_operation(collector *at, const hone_operation *operation) {
    for (int i = 0; i < operation->node->input_count; i++)
        if (operation->inputs[i])
            HONE_CHECK(touch_all(at, operation->inputs[i], false));
    for (int i = 0; i < operation->node->output_count; i++)
        HONE_CHECK(touch_all(at, operation->outputs[i], true));
    return operation->scratch ? touch_all(at, operation->scratch, true) : NULL;
}

static hone_status *collect_stores(collector *at, const hone_result *result) {
    for (int i = 0; i < result->store_count; i++)
        if (!result->stores[i].unwritten)
            HONE_CHECK(touch_image(at, &result->stores[i].target, true));
    return NULL;
}

static hone_status *collect_step(collector *at) {
    const hone_step *step = at->step;
    const hone_result *result = &step->result;
    if (step->kind == HONE_STEP_NMS)
        return collect_nms(at, &step->nms);
    if (step->kind == HONE_STEP_OPERATION)
        return collect_operation(at, &step->operation);
    if (step->kind == HONE_STEP_MAP)
        HONE_CHECK(collect_map(at, &step->map));
    if (step->norm.sums)
        HONE_CHECK(touch_all(at, step->norm.sums, step->norm.only_sums));
    if (step->attention.bias)
        HONE_CHECK(touch_all(at, step->attention.bias, false));
    const hone_image *inputs[HONE_MAX_STEP_INPUTS];
    for (int i = 0, count = hone_step_inputs(step, inputs); i < count; i++)
        HONE_CHECK(touch_image(at, inputs[i], false));
    for (int i = 0; i < result->operand_count; i++)
        if (!result->operands[i].per_channel)
            HONE_CHECK(touch_image(at, &result->operands[i].image, false));
    HONE_CHECK(collect_stores(at, result));
    return step->sequel ? collect_stores(at, &step->sequel->result) : NULL;
}

static hone_status *link_read(hone_arena *arena, hone_accesses *accesses, const hone_access *read) {
    const hone_access_list *writes = &accesses->writes[read->buffer->id];
    for (int i = 0; i < writes->count; i++) {
        const hone_access *write = &writes->items[i];
        hone_id_list *dependents = &accesses->dependents[write->step];
        bool linked = dependents->count && dependents->items[dependents->count - 1] == read->step;
        if (linked || !hone_accesses_overlap(read, write))
            continue;
        HONE_CHECK(append_id(arena, dependents, read->step));
        HONE_CHECK(append_id(arena, &accesses->sources[read->step], write->step));
    }
    return NULL;
}

hone_status *hone_accesses_collect(const hone_plan *plan, hone_arena *arena, hone_accesses *out) {
    *out = (hone_accesses){
        .of_step = HONE_NEW_ARRAY(arena, hone_access_list, plan->step_count),
        .writes = HONE_NEW_ARRAY(arena, hone_access_list, plan->buffer_count),
        .sources = HONE_NEW_ARRAY(arena, hone_id_list, plan->step_count),
        .dependents = HONE_NEW_ARRAY(arena, hone_id_list, plan->step_count),
    };
    collector at = {
        .arena = arena, .accesses = out, .loaded_by = HONE_NEW_ARRAY(arena, int, plan->buffer_count)};
    if (!out->of_step || !out->writes || !out->sources || !out->dependents || !at.loaded_by)
        return hone_out_of_memory();
    for (int id = 0; id < plan->step_count; id++) {
        at.step = plan->steps[id];
        HONE_CHECK(collect_step(&at));
        unsigned counts = hone_step_counts(at.step);
        for (int symbol = 0; symbol < HONE_MAX_SYMBOLS; symbol++)
            if (counts >> symbol & 1)
                HONE_CHECK(touch_all(&at, plan->counts[symbol], false));
    }
    for (int id = 0; id < plan->step_count; id++)
        for (int i = 0; i < out->of_step[id].count; i++)
            if (!out->of_step[id].items[i].writes)
                HONE_CHECK(link_read(arena, out, &out->of_step[id].items[i]));
    return NULL;
}

void hone_clock_pass(hone_clock *clock, const hone_step *step, const hone_clock *start) {
    for (int lane = 0; lane < HONE_MAX_LANES; lane++) {
        int time = lane == step->lane ? step->id + 1 : start->lanes[lane];
        if (time > clock->lanes[lane])
            clock->lanes[lane] = time;
    }
}

bool hone_clock_at_most(const hone_clock *a, const hone_clock *b) {
    for (int lane = 0; lane < HONE_MAX_LANES; lane++)
        if (a->lanes[lane] > b->lanes[lane])
            return false;
    return true;
}

hone_status *hone_clocks_compute(const hone_plan *plan, hone_arena *arena, hone_clock **out) {
    hone_clock *clocks = HONE_NEW_ARRAY(arena, hone_clock, plan->step_count);
    if (!clocks)
        return hone_out_of_memory();
    for (int id = 0; id < plan->step_count; id++) {
        const hone_step *step = plan->steps[id];
        for (int i = 0; i < step->wait_count; i++)
            hone_clock_pass(&clocks[id], plan->steps[step->waits[i]], &clocks[step->waits[i]]);
    }
    *out = clocks;
    return NULL;
}
