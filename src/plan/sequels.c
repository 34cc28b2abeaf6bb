// Lets a convolution's kernel go on to a 1x1 convolution of its result, while each tile is still on the chip.
// The second then loads nothing, and what only it reads is never written.
#include <stdlib.h>

#include "plan/access.h"
#include "plan/planner.h"

typedef struct couple {
    hone_step *leader;
    hone_step *sequel;
    int first;          // of the leader's channels that the sequel reads
    double saved_bytes; // at the typical shape
} couple;

static bool is_free_conv(const hone_step *step) {
    return step->kind == HONE_STEP_CONV && step->conv.groups == 1 && !hone_conv_pools(&step->conv);
}

// With no image among its operands, a sequel waits for nothing but its leader.
static bool can_follow(const hone_step *step) {
    for (int i = 0; i < step->result.operand_count; i++)
        if (!step->result.operands[i].per_channel)
            return false;
    return is_free_conv(step) && hone_conv_is_pointwise(step);
}

// The store that holds all of the image, pixel for pixel; or NULL.
static const hone_store *store_of(const hone_result *result, const hone_image *image) {
    for (const hone_store *store = result->stores; store < result->stores + result->store_count; store++) {
        const hone_image *target = &store->target;
        if (target->buffer == image->buffer && target->offset <= image->offset &&
            image->offset + image->channels <= target->offset + target->channels &&
            image->height == result->height && image->width == result->width)
            return store;
    }
    return NULL;
}

static bool is_read_by_others(const hone_accesses *accesses, const couple *pair, const hone_image *image) {
    const hone_access wanted = {.begin = image->offset, .end = image->offset + image->channels};
    const hone_id_list *readers = &accesses->dependents[pair->leader->id];
    for (int i = 0; i < readers->count; i++) {
        const hone_access_list *own = &accesses->of_step[readers->items[i]];
        for (int k = 0; k < own->count && readers->items[i] != pair->sequel->id; k++)
            if (own->items[k].buffer == image->buffer && hone_accesses_overlap(&own->items[k], &wanted))
                return true;
    }
    return false;
}

// Leaves `out->leader` NULL if the step cannot be a sequel.
static hone_status *find_leader(hone_planner *planner, const hone_accesses *accesses, hone_step *step,
                                couple *out) {
    *out = (couple){.sequel = step};
    if (!can_follow(step) || accesses->sources[step->id].count != 1)
        return NULL;
    const hone_image *input = &step->conv.input;
    hone_step *leader = planner->plan->steps[accesses->sources[step->id].items[0]];
    const hone_store *store = is_free_conv(leader) ? store_of(&leader->result, input) : NULL;
    if (!store)
        return NULL;
    hone_step supposed = *leader;
    supposed.sequel = step;
    supposed.sequel_first = store->first + input->offset - store->target.offset;
    const char *obstacle = planner->options->target.why_no_sequel(&supposed);
    if (obstacle)
        return HONE_EXPLAIN(planner, step->name, "sequel", "not fused into '%s': %s", leader->name, obstacle);
    *out = (couple){.leader = leader, .sequel = step, .first = supposed.sequel_first};
    out->saved_bytes = hone_image_bytes(input) * (is_read_by_others(accesses, out, &store->target) ? 1 : 2);
    return NULL;
}

static int best_first(const void *left, const void *right) {
    const couple *a = left;
    const couple *b = right;
    if (a->saved_bytes != b->saved_bytes)
        return a->saved_bytes > b->saved_bytes ? -1 : 1;
    return a->sequel->id - b->sequel->id;
}

static hone_status *join(hone_planner *planner, const hone_accesses *accesses, const couple *pair) {
    hone_plan *plan = planner->plan;
    hone_step *leader = pair->leader;
    if (leader->sequel || pair->sequel->sequel || !plan->steps[leader->id])
        return HONE_EXPLAIN(planner, pair->sequel->name, "sequel",
                            "not fused into '%s': one of them saves more in another pair", leader->name);
    leader->sequel = pair->sequel;
    leader->sequel_first = pair->first;
    plan->steps[pair->sequel->id] = NULL;
    for (int i = 0; i < leader->result.store_count; i++) {
        hone_store *store = &leader->result.stores[i];
        store->unwritten =
            !planner->options->writes_all && !is_read_by_others(accesses, pair, &store->target);
    }
    HONE_CHECK(hone_step_add_nodes(planner, leader, pair->sequel));
    return HONE_EXPLAIN(planner, pair->sequel->name, "sequel", "fused into '%s'", leader->name);
}

hone_status *hone_plan_sequels(hone_planner *planner) {
    hone_plan *plan = planner->plan;
    if (!planner->options->target.why_no_sequel)
        return NULL;
    hone_accesses accesses;
    HONE_CHECK(hone_accesses_collect(plan, &planner->scratch, &accesses));
    couple *pairs = HONE_NEW_ARRAY(&planner->scratch, couple, plan->step_count);
    if (!pairs)
        return hone_out_of_memory();
    int count = 0;
    for (int id = 0; id < plan->step_count; id++) {
        HONE_CHECK(find_leader(planner, &accesses, plan->steps[id], &pairs[count]));
        count += pairs[count].leader != NULL;
    }
    qsort(pairs, (size_t)count, sizeof *pairs, best_first);
    for (int i = 0; i < count; i++)
        HONE_CHECK(join(planner, &accesses, &pairs[i]));
    return hone_plan_close_gaps(planner);
}
