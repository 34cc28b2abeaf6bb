// Makes one step of the convolutions that read the same image in the same way, so that it is read once.
// After this stage each anchor is the root of the values that it makes.
#include <string.h>

#include "plan/planner.h"

enum {
    // An image has few kinds of reader. The limit keeps the search linear when a model says otherwise.
    MOST_KINDS = 16,
    MOST_PARTS = 64, // each may add a store to the kernel
    MOST_CHANNELS = 1 << 20
};

// The convolutions of one image that others may still join.
typedef struct family {
    hone_region *leaders[MOST_KINDS];
    int count;
} family;

// Why the two cannot be one step, or NULL.
static const char *difference(const hone_planner *planner, const hone_step *a, const hone_step *b) {
    if (hone_node_state_of(planner, a->nodes[0])->reads_codes !=
        hone_node_state_of(planner, b->nodes[0])->reads_codes)
        return "only one of them reads 8-bit codes";
    if (a->result.type != b->result.type)
        return "their results have different types";
    if (a->conv.groups != 1 || b->conv.groups != 1)
        return "one of them has groups";
    if (memcmp(&a->conv.window, &b->conv.window, sizeof a->conv.window) != 0)
        return "their windows differ";
    if (a->result.operand_count || b->result.operand_count)
        return "an epilogue reads another tensor";
    if (!hone_formula_equal(&a->result.epilogue, &b->result.epilogue))
        return "their epilogues differ";
    if (a->result.part_count == MOST_PARTS || a->result.channels > MOST_CHANNELS - b->result.channels)
        return "the step would be too wide";
    return NULL;
}

static hone_status *join(hone_planner *planner, hone_region *leader, hone_region *region) {
    HONE_CHECK(hone_region_join(planner, leader, region));
    return HONE_EXPLAIN(planner, region->step->name, "sibling",
                        "merged with '%s', which reads '%s' in the same way", leader->step->name,
                        leader->input->name);
}

static hone_status *join_or_lead(hone_planner *planner, family *others, hone_region *region) {
    for (int i = 0; i < others->count; i++)
        if (!difference(planner, others->leaders[i]->step, region->step))
            return join(planner, others->leaders[i], region);
    if (others->count) {
        const hone_step *first = others->leaders[0]->step;
        HONE_CHECK(HONE_EXPLAIN(planner, region->step->name, "sibling", "not merged with '%s': %s",
                                first->name, difference(planner, first, region->step)));
    }
    if (others->count < MOST_KINDS)
        others->leaders[others->count++] = region;
    return hone_region_make_root(planner, region, region->value);
}

hone_status *hone_plan_siblings(hone_planner *planner) {
    family **families = HONE_NEW_ARRAY(&planner->scratch, family *, planner->graph->value_count);
    if (!families)
        return hone_out_of_memory();
    for (int i = 0; i < planner->region_count; i++) {
        hone_region *region = planner->regions[i];
        if (region->step->kind != HONE_STEP_CONV) {
            HONE_CHECK(region->step->kind == HONE_STEP_POOL
                           ? hone_join_pyramid(planner, region)
                           : hone_region_make_root(planner, region, region->value));
            continue;
        }
        family **others = &families[region->input->id];
        if (!*others)
            *others = HONE_NEW(&planner->scratch, family);
        if (!*others)
            return hone_out_of_memory();
        HONE_CHECK(join_or_lead(planner, *others, region));
    }
    return NULL;
}
