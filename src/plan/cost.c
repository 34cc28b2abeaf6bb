// A rough model of how long a step takes on a large GPU. It only has to tell long paths from short ones.
#include "plan/planner.h"
#include "plan/work.h"

#define LAUNCH_MICROSECONDS 2.0
#define PRODUCTS_A_MICROSECOND 2e8
#define TERMS_A_MICROSECOND 5e6

static double map_terms(const hone_map *map) {
    double terms = 0;
    for (int i = 0; i < map->piece_count; i++) {
        const hone_piece *piece = &map->pieces[i];
        double count = piece->formula.count;
        for (int axis = 0; axis < piece->rank; axis++)
            count *= (double)piece->extents[axis]->typical;
        terms += count;
    }
    return map->reduction == HONE_REDUCE_NONE ? terms : terms * (double)map->length->typical;
}

static double taps(const hone_window *window) {
    return (double)window->kernel[0] * window->kernel[1];
}

static double busy_time(const hone_step *step) {
    if (step->kind == HONE_STEP_MAP)
        return map_terms(&step->map) / TERMS_A_MICROSECOND;
    if (step->kind == HONE_STEP_OPERATION)
        return step->operation.work / TERMS_A_MICROSECOND;
    if (step->kind == HONE_STEP_NMS)
        return (double)step->nms.candidates->typical * step->nms.max_boxes / TERMS_A_MICROSECOND;

    const hone_result *result = &step->result;
    double elements = (double)result->batch->typical * (double)result->height->typical *
                      (double)result->width->typical * result->channels;
    double writing = elements * (result->store_count + result->epilogue.count) / TERMS_A_MICROSECOND;
    if (step->kind == HONE_STEP_CONV) {
        double products = elements * taps(&step->conv.window) * step->conv.input.channels / step->conv.groups;
        const int sums = hone_conv_pools(&step->conv) ? 4 : 1; // for each element: a pool halves both axes
        return writing + products * sums / PRODUCTS_A_MICROSECOND;
    }
    if (step->kind == HONE_STEP_NORM || step->kind == HONE_STEP_GATE)
        return writing + 2 * elements / TERMS_A_MICROSECOND;
    if (step->kind == HONE_STEP_ATTENTION) {
        double keys =
            (double)step->attention.key.height->typical * (double)step->attention.key.width->typical;
        return writing + 2 * elements * keys / PRODUCTS_A_MICROSECOND;
    }
    double reads = step->kind == HONE_STEP_POOL ? hone_pool_reads(&step->pool) : taps(&step->conv.window);
    return writing + elements * reads / TERMS_A_MICROSECOND;
}

double hone_step_cost(const hone_step *step) {
    return LAUNCH_MICROSECONDS + busy_time(step) + (step->sequel ? busy_time(step->sequel) : 0);
}
