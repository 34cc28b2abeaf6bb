// Gives the sums of a group norm over large images a step of their own. In one step only the blocks that can
// wait for each other could share a group, and a few images would leave most of a GPU idle.
#include "plan/planner.h"

enum {
    MANY_PIXELS = 2048,
    MANY_CHANNELS = 2048, // of the whole batch, which keep enough blocks busy
};

static bool is_better_split(const hone_planner *planner, const hone_step *step) {
    const hone_result *result = &step->result;
    return planner->options->target.split_norms && step->kind == HONE_STEP_NORM && step->norm.groups > 0 &&
           result->height->typical * result->width->typical >= MANY_PIXELS &&
           result->batch->typical * result->channels < MANY_CHANNELS;
}

static hone_status *make_summing_step(hone_planner *planner, hone_step *norm, hone_step **out) {
    const hone_result *result = &norm->result;
    const int64_t floats = (int64_t)2 * HONE_MAX_NORM_SHARES * norm->norm.groups;
    const hone_buffer fields = {
        .name = hone_arena_format(&planner->plan->arena, "%s~sums", norm->name),
        .space = HONE_SPACE_ARENA,
        .type = HONE_F32,
        .elements = hone_expr_affine(&planner->graph->exprs, result->batch, floats, 0),
    };
    hone_step *step = HONE_NEW(&planner->plan->arena, hone_step);
    if (!step || !fields.name)
        return hone_out_of_memory();
    hone_buffer *sums = NULL;
    HONE_CHECK(hone_buffer_add(planner, &fields, &sums));
    norm->norm.sums = sums;
    *step = (hone_step){
        .kind = HONE_STEP_NORM,
        .name = fields.name,
        .nodes = norm->nodes,
        .node_count = 1,
        .result = {.batch = result->batch,
                   .height = result->height,
                   .width = result->width,
                   .channels = result->channels,
                   .type = result->type},
        .norm = norm->norm,
    };
    step->norm.only_sums = true;
    *out = step;
    return HONE_EXPLAIN(
        planner, norm->name, "norm",
        "its sums take a kernel of their own, so that the whole GPU shares a few large images");
}

hone_status *hone_plan_statistics(hone_planner *planner) {
    hone_plan *plan = planner->plan;
    hone_step **steps = HONE_NEW_ARRAY(&plan->arena, hone_step *, 2 * (size_t)plan->step_count);
    if (!steps)
        return hone_out_of_memory();
    int count = 0;
    for (int id = 0; id < plan->step_count; id++) {
        if (is_better_split(planner, plan->steps[id]))
            HONE_CHECK(make_summing_step(planner, plan->steps[id], &steps[count++]));
        steps[count++] = plan->steps[id];
    }
    for (int id = 0; id < count; id++)
        steps[id]->id = id;
    plan->steps = steps;
    plan->step_count = count;
    return NULL;
}
