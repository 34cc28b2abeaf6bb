// Counts a step's arithmetic from its description, and its bytes from what it reads and writes.
#include "plan/work.h"

#include <math.h>

#include "graph/element.h"

static double size_at(const hone_expr *size, const int64_t *symbols) {
    return (double)(symbols && !size->counts ? hone_expr_evaluate(size, symbols, NULL) : size->typical);
}

static double taps_of(const hone_window *window) {
    return (double)window->kernel[0] * window->kernel[1];
}

double hone_pool_reads(const hone_pool *pool) {
    const hone_window *window = &pool->window;
    return hone_pool_is_wide(pool) ? window->kernel[0] + window->kernel[1] : taps_of(window);
}

static double map_operations(const hone_map *map, const int64_t *symbols, double *loads) {
    double operations = 0;
    for (const hone_piece *piece = map->pieces; piece < map->pieces + map->piece_count; piece++) {
        double count = map->reduction == HONE_REDUCE_NONE ? 1 : size_at(map->length, symbols);
        for (int axis = 0; axis < piece->rank; axis++)
            count *= size_at(piece->extents[axis], symbols);
        operations += count * piece->formula.count;
        *loads += count;
    }
    return operations;
}

static void count_convolution(const hone_step *step, const int64_t *symbols, double pixels, hone_work *work) {
    const hone_conv *conv = &step->conv;
    if (hone_conv_pools(conv)) {
        work->operations += pixels * step->result.channels * taps_of(&conv->pooling.window);
        pixels = size_at(step->result.batch, symbols) * size_at(conv->pooling.height, symbols) *
                 size_at(conv->pooling.width, symbols);
    }
    double weights = 0;
    for (int i = 0; i < step->result.part_count; i++)
        weights += (double)hone_value_elements(step->result.parts[i].node->inputs[1]);
    const double inputs = step->kind == HONE_STEP_CONV ? (double)conv->input.channels / conv->groups : 1;
    work->type = conv->input.buffer->type;
    work->multiply_adds += pixels * weights;
    work->padded_multiply_adds +=
        pixels * fmax(weights, step->result.channels * taps_of(&conv->window) * inputs);
    work->weight_bytes += weights * (double)hone_type_size(work->type);
}

static void count_image_step(const hone_step *step, const int64_t *symbols, hone_work *work) {
    const hone_result *result = &step->result;
    const double pixels =
        size_at(result->batch, symbols) * size_at(result->height, symbols) * size_at(result->width, symbols);
    const double elements = pixels * result->channels;
    work->operations += elements * result->epilogue.count;
    if (step->kind == HONE_STEP_POOL) {
        work->operations += elements * hone_pool_reads(&step->pool);
    } else if (step->kind == HONE_STEP_NORM) {
        work->operations += (step->norm.sums ? 3 : 6) * elements;
    } else if (step->kind == HONE_STEP_GATE) {
        const double weights = 2.0 * step->gate.channels * step->gate.hidden;
        work->operations += 2 * elements;
        work->multiply_adds = work->padded_multiply_adds = size_at(result->batch, symbols) * weights;
        work->weight_bytes = weights * (double)hone_type_size(work->type);
    } else if (step->kind == HONE_STEP_ATTENTION) {
        const hone_image *key = &step->attention.key;
        const double keys = size_at(key->height, symbols) * size_at(key->width, symbols);
        work->multiply_adds = work->padded_multiply_adds = 2 * elements * keys;
        work->operations += 6 * pixels * keys * step->attention.heads;
    } else {
        count_convolution(step, symbols, pixels, work);
    }
}

static double access_elements(const hone_access *access, const int64_t *symbols) {
    const hone_buffer *buffer = access->buffer;
    return size_at(buffer->elements, symbols) *
           (buffer->pitch ? (double)(access->end - access->begin) / buffer->pitch : 1);
}

hone_work hone_step_work(const hone_step *step, const hone_access_list *accesses, const int64_t *symbols) {
    hone_work work = {.type = step->result.store_count ? step->result.type : HONE_F32};
    double loads = 0;
    if (step->sequel)
        count_image_step(step->sequel, symbols, &work);
    if (step->kind == HONE_STEP_MAP)
        work.operations = map_operations(&step->map, symbols, &loads);
    else if (step->kind == HONE_STEP_OPERATION)
        work.operations = step->operation.work;
    else if (step->kind == HONE_STEP_NMS)
        work.operations = size_at(step->nms.batch, symbols) * size_at(step->nms.candidates, symbols) * 8;
    else
        count_image_step(step, symbols, &work);

    for (const hone_access *access = accesses->items; access < accesses->items + accesses->count; access++) {
        bool repeated = false;
        for (const hone_access *other = accesses->items; other < access; other++)
            repeated |= other->buffer == access->buffer && other->writes == access->writes &&
                        other->begin == access->begin && other->end == access->end;
        // A map may read a small part of a large buffer, such as one token.
        const double elements =
            fmin(access_elements(access, symbols), loads > 0 && !access->writes ? 4 * loads : INFINITY);
        *(access->writes ? &work.written_bytes : &work.read_bytes) +=
            repeated ? 0 : elements * (double)hone_type_size(access->buffer->type);
    }
    return work;
}
