// Checks a finished plan against the promises of plan.h, from its steps and buffers alone.
#include <stdlib.h>

#include "graph/quantize.h"
#include "plan/access.h"

typedef struct verifier {
    const hone_plan *plan;
    hone_arena arena;
    hone_accesses accesses;
    hone_clock *clocks;
    hone_clock *finishes; // by buffer id: the accesses to it
} verifier;

#define FAULT(...) hone_error(HONE_INTERNAL, __VA_ARGS__)

static hone_status *check_buffer(const hone_plan *plan, int id) {
    const hone_buffer *buffer = plan->buffers[id];
    if (buffer->id != id)
        return FAULT("buffer '%s' has the wrong id", buffer->name);
    if (buffer->space != HONE_SPACE_ARENA)
        return NULL;
    if (buffer->offset % HONE_BUFFER_ALIGNMENT)
        return FAULT("buffer '%s' is not aligned", buffer->name);
    if (buffer->offset > plan->arena_bytes || buffer->bytes > plan->arena_bytes - buffer->offset)
        return FAULT("buffer '%s' reaches past the arena", buffer->name);
    return NULL;
}

static hone_status *check_image(const hone_image *image, hone_type type) {
    const hone_buffer *buffer = image->buffer;
    if (buffer->space != HONE_SPACE_ARENA || image->pitch != buffer->pitch)
        return FAULT("buffer '%s' does not hold pixels of %d channels", buffer->name, image->pitch);
    if ((image->pitch | image->offset | image->channels) % HONE_CHANNEL_GROUP || image->offset < 0 ||
        image->channels <= 0 || image->channels > image->pitch - image->offset)
        return FAULT("channels %d to %d are not whole groups of buffer '%s'", image->offset,
                     image->offset + image->channels, buffer->name);
    double pixels = (double)image->batch->upper * (double)image->height->upper * (double)image->width->upper;
    if (pixels * image->pitch * (double)hone_type_size(buffer->type) > (double)buffer->bytes)
        return FAULT("an image is larger than buffer '%s'", buffer->name);
    if (image->scales && (image->pitch | image->offset | image->channels) % HONE_CODE_GROUP)
        return FAULT("the codes of buffer '%s' are not aligned", buffer->name);
    if (image->scales ? !hone_type_is_code(buffer->type) : buffer->type != type)
        return FAULT("buffer '%s' has another type than the step", buffer->name);
    return NULL;
}

static hone_status *check_images(const hone_step *step) {
    const hone_result *result = &step->result;
    if (step->kind == HONE_STEP_NMS || step->kind == HONE_STEP_OPERATION || step->map.output ||
        step->norm.only_sums)
        return result->store_count ? FAULT("it has stores but makes no image") : NULL;
    if (!result->store_count)
        return FAULT("it stores nothing");
    hone_type type = result->type;
    for (int i = 0; i < result->store_count; i++) {
        const hone_store *store = &result->stores[i];
        HONE_CHECK(check_image(&store->target, type));
        if (store->first % HONE_CHANNEL_GROUP || store->first < 0 ||
            store->target.channels > result->channels - store->first)
            return FAULT("it stores channels that it does not make");
    }
    for (int i = 0; i < result->operand_count; i++) {
        const hone_operand *operand = &result->operands[i];
        if (operand->per_channel)
            continue;
        HONE_CHECK(check_image(&operand->image, type));
        if (operand->image.channels != result->channels)
            return FAULT("operand %d has other channels than its result", i);
    }
    const hone_image *inputs[HONE_MAX_STEP_INPUTS];
    for (int i = 0, count = hone_step_inputs(step, inputs); i < count; i++) {
        if (step->kind != HONE_STEP_CONV && inputs[i]->channels * result->part_count != result->channels)
            return FAULT("its input has other channels than its result");
        HONE_CHECK(check_image(inputs[i], type));
    }
    return NULL;
}

static hone_status *check_fields(const hone_plan *plan, int id) {
    const hone_step *step = plan->steps[id];
    if (step->id != id || step->lane < 0 || step->lane >= HONE_MAX_LANES || step->wait_count < 0 ||
        step->wait_count > HONE_MAX_LANES)
        return FAULT("its id, lane or number of waits is out of range");
    for (int i = 0; i < step->wait_count; i++)
        if (step->waits[i] < 0 || step->waits[i] >= id)
            return FAULT("it waits for step %d, which is not an earlier one", step->waits[i]);
    HONE_CHECK(check_images(step));
    return step->sequel ? check_images(step->sequel) : NULL;
}

// Clocks mean what they say only while each lane is a chain.
static hone_status *check_waits(const verifier *at, const hone_step *step, int *lane_ends) {
    if (at->clocks[step->id].lanes[step->lane] != lane_ends[step->lane])
        return FAULT("it does not wait for step %d, which is before it in its lane",
                     lane_ends[step->lane] - 1);
    lane_ends[step->lane] = step->id + 1;
    for (int i = 0; i < step->wait_count; i++) {
        for (int k = 0; k < step->wait_count; k++) {
            const hone_step *waited = at->plan->steps[step->waits[i]];
            if (k != i &&
                (step->waits[k] == waited->id || hone_clock_has_passed(&at->clocks[step->waits[k]], waited)))
                return FAULT("its wait for step %d is implied by another", waited->id);
        }
    }
    return NULL;
}

static hone_status *check_write(const verifier *at, const hone_access *write) {
    const hone_buffer *buffer = write->buffer;
    if (buffer->space == HONE_SPACE_INPUT || buffer->space == HONE_SPACE_CONSTANT)
        return FAULT("it writes '%s', which is read-only", buffer->name);
    const hone_access_list *writes = &at->accesses.writes[buffer->id];
    int overlaps = 0;
    for (int i = 0; i < writes->count; i++)
        overlaps += hone_accesses_overlap(write, &writes->items[i]);
    if (overlaps > 1)
        return FAULT("it writes channels of '%s' that are written elsewhere too", buffer->name);
    return NULL;
}

// Writes never overlap, so it is enough to add up what they cover.
static hone_status *check_read(const verifier *at, const hone_access *read) {
    const hone_buffer *buffer = read->buffer;
    if (buffer->space == HONE_SPACE_OUTPUT)
        return FAULT("it reads the output '%s'", buffer->name);
    if (buffer->space != HONE_SPACE_ARENA || !buffer->bytes)
        return NULL;
    const hone_access_list *writes = &at->accesses.writes[buffer->id];
    int covered = 0;
    for (int i = 0; i < writes->count; i++) {
        const hone_access *write = &writes->items[i];
        if (!hone_accesses_overlap(read, write))
            continue;
        if (!hone_clock_has_passed(&at->clocks[read->step], at->plan->steps[write->step]))
            return FAULT("it reads '%s' without waiting for step %d, which writes it", buffer->name,
                         write->step);
        covered += (read->end < write->end ? read->end : write->end) -
                   (read->begin > write->begin ? read->begin : write->begin);
    }
    if (covered < read->end - read->begin)
        return FAULT("it reads part of '%s' that nothing writes", buffer->name);
    return NULL;
}

static hone_status *check_accesses(verifier *at, const hone_step *step) {
    const hone_access_list *own = &at->accesses.of_step[step->id];
    for (int i = 0; i < own->count; i++) {
        const hone_access *access = &own->items[i];
        HONE_CHECK(access->writes ? check_write(at, access) : check_read(at, access));
        at->finishes[access->buffer->id].lanes[step->lane] = step->id + 1;
    }
    return NULL;
}

// The arena, cut wherever a buffer begins or ends, and the buffer that holds each slice at the moment.
typedef struct occupancy {
    size_t *cuts;
    int cut_count;
    const hone_buffer **holders;
} occupancy;

static int by_value(const void *left, const void *right) {
    size_t a = *(const size_t *)left;
    size_t b = *(const size_t *)right;
    return (a > b) - (a < b);
}

static hone_status *cut_arena(verifier *at, occupancy *out) {
    const hone_plan *plan = at->plan;
    size_t *cuts = HONE_NEW_ARRAY(&at->arena, size_t, 2 * (size_t)plan->buffer_count);
    *out =
        (occupancy){cuts, 0, HONE_NEW_ARRAY(&at->arena, const hone_buffer *, 2 * (size_t)plan->buffer_count)};
    if (!cuts || !out->holders)
        return hone_out_of_memory();
    int count = 0;
    for (int id = 0; id < plan->buffer_count; id++) {
        cuts[count++] = plan->buffers[id]->offset;
        cuts[count++] = plan->buffers[id]->offset + plan->buffers[id]->bytes;
    }
    qsort(cuts, count, sizeof *cuts, by_value);
    for (int i = 0; i < count; i++)
        if (i == 0 || cuts[i] != cuts[out->cut_count - 1])
            cuts[out->cut_count++] = cuts[i];
    return NULL;
}

// Order is transitive, so a buffer need only follow those that it directly replaces.
static hone_status *move_in(const verifier *at, occupancy *arena, const hone_buffer *buffer) {
    const hone_access_list *writes = &at->accesses.writes[buffer->id];
    const size_t *first = bsearch(&buffer->offset, arena->cuts, arena->cut_count, sizeof *first, by_value);
    const hone_buffer *checked = NULL;
    for (ptrdiff_t slice = first - arena->cuts; arena->cuts[slice] < buffer->offset + buffer->bytes;
         slice++) {
        const hone_buffer *holder = arena->holders[slice];
        for (int i = 0; holder && holder != checked && i < writes->count; i++)
            if (!hone_clock_at_most(&at->finishes[holder->id], &at->clocks[writes->items[i].step]))
                return FAULT("step %d writes '%s' over '%s', which may still be in use",
                             writes->items[i].step, buffer->name, holder->name);
        checked = holder;
        arena->holders[slice] = buffer;
    }
    return NULL;
}

static hone_status *check_sharing(verifier *at) {
    occupancy arena;
    HONE_CHECK(cut_arena(at, &arena));
    bool *born = HONE_NEW_ARRAY(&at->arena, bool, at->plan->buffer_count);
    if (!born)
        return hone_out_of_memory();
    for (int id = 0; id < at->plan->step_count; id++) {
        const hone_access_list *own = &at->accesses.of_step[id];
        for (int i = 0; i < own->count; i++) {
            const hone_buffer *buffer = own->items[i].buffer;
            if (buffer->space == HONE_SPACE_ARENA && !born[buffer->id])
                HONE_CHECK(move_in(at, &arena, buffer));
            born[buffer->id] = true;
        }
    }
    return NULL;
}

static hone_status *check_plan(verifier *at) {
    const hone_plan *plan = at->plan;
    for (int id = 0; id < plan->buffer_count; id++)
        HONE_CHECK(check_buffer(plan, id));
    for (int id = 0; id < plan->step_count; id++)
        HONE_TRY(check_fields(plan, id), "step %d, '%s'", id, plan->steps[id]->name);

    HONE_CHECK(hone_accesses_collect(plan, &at->arena, &at->accesses));
    HONE_CHECK(hone_clocks_compute(plan, &at->arena, &at->clocks));
    at->finishes = HONE_NEW_ARRAY(&at->arena, hone_clock, plan->buffer_count);
    if (!at->finishes)
        return hone_out_of_memory();
    int lane_ends[HONE_MAX_LANES] = {0};
    for (int id = 0; id < plan->step_count; id++) {
        const hone_step *step = plan->steps[id];
        HONE_TRY(check_waits(at, step, lane_ends), "step %d, '%s'", id, step->name);
        HONE_TRY(check_accesses(at, step), "step %d, '%s'", id, step->name);
    }
    for (int id = 0; id < plan->buffer_count; id++) {
        const hone_buffer *buffer = plan->buffers[id];
        if (buffer->space == HONE_SPACE_OUTPUT && buffer->bytes && !at->accesses.writes[id].count)
            return FAULT("nothing writes the output '%s'", buffer->name);
    }
    return check_sharing(at);
}

hone_status *hone_plan_verify(const hone_plan *plan) {
    verifier at = {.plan = plan};
    hone_status *status = check_plan(&at);
    hone_arena_release(&at.arena);
    if (hone_status_code(status) == HONE_INTERNAL)
        return hone_annotate(status, "the plan is faulty");
    return status;
}
