// Drops the steps, stores and buffers that no output depends on. A Slice may want only one input of a Concat,
// which shows when spans are composed or a formula is simplified. Each map that stays then says why it
// exists.
#include "plan/access.h"
#include "plan/planner.h"

typedef struct liveness {
    bool *steps;
    bool *buffers; // touched by a live step, other than by a store
} liveness;

static bool writes_output(const hone_access_list *accesses) {
    for (int i = 0; i < accesses->count; i++)
        if (accesses->items[i].buffer->space == HONE_SPACE_OUTPUT)
            return true;
    return false;
}

static void mark_live(const hone_plan *plan, const hone_accesses *accesses, liveness *live) {
    for (int id = plan->step_count - 1; id >= 0; id--) {
        const hone_access_list *own = &accesses->of_step[id];
        const hone_node *node = plan->steps[id]->operation.node;
        live->steps[id] |= writes_output(own) || (node && node->op == HONE_OP_Positions);
        if (!live->steps[id])
            continue;
        for (int i = 0; i < accesses->sources[id].count; i++)
            live->steps[accesses->sources[id].items[i]] = true;
        for (int i = 0; i < own->count; i++)
            if (!own->items[i].writes || !own->items[i].buffer->pitch)
                live->buffers[own->items[i].buffer->id] = true;
    }
}

static void drop_dead_images(hone_step *step, const liveness *live) {
    hone_result *result = &step->result;
    int count = 0;
    for (int i = 0; i < result->store_count; i++)
        if (live->buffers[result->stores[i].target.buffer->id])
            result->stores[count++] = result->stores[i];
    result->store_count = count;

    count = 0;
    for (int i = 0; i < step->map.image_count; i++)
        if (live->buffers[step->map.images[i].buffer->id])
            step->map.images[count++] = step->map.images[i];
    step->map.image_count = count;
}

static void keep_buffers(hone_plan *plan, const bool *live) {
    int count = 0;
    for (int id = 0; id < plan->buffer_count; id++) {
        hone_buffer *buffer = plan->buffers[id];
        if (!live[id] && buffer->space != HONE_SPACE_INPUT && buffer->space != HONE_SPACE_OUTPUT)
            continue;
        buffer->id = count;
        plan->buffers[count++] = buffer;
    }
    plan->buffer_count = count;
}

static hone_status *explain_map(hone_planner *planner, const hone_region *region) {
    const hone_value *value = region->value;
    const char *layer = value->producer ? value->producer->name : value->name;
    if (region->step->only_moves)
        return HONE_EXPLAIN(planner, layer, "copy", "'%s' is copied: %s", value->name, region->purpose);
    return HONE_EXPLAIN(planner, layer, "map", "a map ends at '%s': %s", value->name, region->purpose);
}

hone_status *hone_plan_prune(hone_planner *planner) {
    hone_plan *plan = planner->plan;
    hone_accesses accesses;
    HONE_CHECK(hone_accesses_collect(plan, &planner->scratch, &accesses));
    liveness live = {HONE_NEW_ARRAY(&planner->scratch, bool, plan->step_count),
                     HONE_NEW_ARRAY(&planner->scratch, bool, plan->buffer_count)};
    if (!live.steps || !live.buffers)
        return hone_out_of_memory();
    mark_live(plan, &accesses, &live);

    plan->step_count = 0;
    for (int i = 0; i < planner->region_count; i++) {
        const hone_region *region = planner->regions[i];
        hone_step *step = region->step;
        if (!region->needed || !live.steps[step->id])
            continue;
        drop_dead_images(step, &live);
        step->id = plan->step_count;
        plan->steps[plan->step_count++] = step;
        if (step->kind == HONE_STEP_MAP)
            HONE_CHECK(explain_map(planner, region));
    }
    keep_buffers(plan, live.buffers);
    return NULL;
}

hone_status *hone_plan_close_gaps(hone_planner *planner) {
    hone_plan *plan = planner->plan;
    int count = 0;
    for (int id = 0; id < plan->step_count; id++) {
        hone_step *step = plan->steps[id];
        if (!step)
            continue;
        step->id = count;
        plan->steps[count++] = step;
    }
    plan->step_count = count;

    hone_accesses accesses;
    HONE_CHECK(hone_accesses_collect(plan, &planner->scratch, &accesses));
    bool *live = HONE_NEW_ARRAY(&planner->scratch, bool, plan->buffer_count);
    if (!live)
        return hone_out_of_memory();
    for (int id = 0; id < plan->buffer_count; id++)
        live[id] = !plan->buffers[id]->pitch || accesses.writes[id].count > 0;
    keep_buffers(plan, live);
    return NULL;
}
