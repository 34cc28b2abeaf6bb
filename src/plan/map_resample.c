// Lowering Resize and Letterbox. Coordinates are ratios of integers wherever they can be: those are exact,
// and need no BIND.
#include <math.h>

#include "graph/element.h"
#include "plan/map_lower.h"

// A scale that is a multiple of one over this is treated as a ratio.
#define SCALE_STEPS 256

// The element that an output position reads along one axis, or the two and the weight of the second.
typedef struct taps {
    const hone_expr *low;
    const hone_expr *high; // NULL for one alone
    int weight;
} taps;

typedef struct ratio {
    const hone_expr *above;
    const hone_expr *below; // positive
} ratio;

static int float_size(hone_terms *terms, const hone_expr *size) {
    return hone_term_to_float(terms, hone_term_index(terms, size));
}

// (i + 1/2) * step - 1/2, or without the last half.
static ratio centre_of(hone_exprs *exprs, const hone_expr *index, ratio step, bool shifted_back) {
    const hone_expr *above = hone_expr_mul(exprs, hone_expr_affine(exprs, index, 2, 1), step.above);
    return (ratio){shifted_back ? hone_expr_sub(exprs, above, step.below) : above,
                   hone_expr_affine(exprs, step.below, 2, 0)};
}

static taps linear_taps(hone_terms *terms, ratio position, const hone_expr *extent) {
    hone_exprs *exprs = terms->exprs;
    const hone_expr *whole = hone_expr_div(exprs, position.above, position.below);
    int rest = float_size(terms, hone_expr_mod(exprs, position.above, position.below));
    int below = float_size(terms, position.below);
    int unit = hone_term_binary(terms, HONE_TERM_DIV, hone_term_real(terms, 1), below);
    taps result = {.low = hone_index_clamp(exprs, whole, extent)};
    result.high = hone_index_clamp(exprs, hone_expr_affine(exprs, whole, 1, 1), extent);
    result.weight = hone_term_binary(terms, HONE_TERM_MUL, rest, unit);
    return result;
}

static const hone_expr *nearest_index(hone_exprs *exprs, ratio position, hone_resize_rounding rounding) {
    if (rounding == HONE_RESIZE_FLOOR)
        return hone_expr_div(exprs, position.above, position.below);
    int64_t scale = rounding == HONE_RESIZE_CEIL ? 1 : 2;
    const hone_expr *raised =
        hone_expr_affine(exprs, position.above, scale, rounding == HONE_RESIZE_PREFER_CEIL ? 0 : -1);
    return hone_expr_div(exprs, hone_expr_add(exprs, raised, position.below),
                         hone_expr_affine(exprs, position.below, scale, 0));
}

// 0 if the output has one element along the axis, and otherwise 1.
static const hone_expr *has_several(hone_exprs *exprs, const hone_expr *size) {
    return hone_expr_min(exprs, hone_expr_affine(exprs, size, 1, -1), hone_expr_constant(exprs, 1));
}

static ratio exact_position(hone_exprs *exprs, const hone_resize *resize, int axis, const hone_expr *index,
                            const hone_expr *extent) {
    const hone_expr *one = hone_expr_constant(exprs, 1);
    const hone_expr *size = resize->size[axis];
    ratio step = {extent, hone_expr_max(exprs, size, one)};
    if (resize->coordinates == HONE_RESIZE_ALIGN_CORNERS)
        step = (ratio){hone_expr_affine(exprs, extent, 1, -1),
                       hone_expr_max(exprs, hone_expr_affine(exprs, size, 1, -1), one)};
    else if (resize->scale[axis] != 0)
        step = (ratio){hone_expr_constant(exprs, SCALE_STEPS),
                       hone_expr_constant(exprs, (int64_t)(resize->scale[axis] * SCALE_STEPS))};
    if (resize->coordinates == HONE_RESIZE_ALIGN_CORNERS || resize->coordinates == HONE_RESIZE_ASYMMETRIC)
        return (ratio){hone_expr_mul(exprs, index, step.above), step.below};
    ratio position = centre_of(exprs, index, step, resize->coordinates != HONE_RESIZE_TF_HALF_PIXEL);
    if (resize->coordinates == HONE_RESIZE_PYTORCH_HALF_PIXEL)
        position.above = hone_expr_mul(exprs, position.above, has_several(exprs, size));
    return position;
}

static int float_position(hone_terms *terms, const hone_resize *resize, int axis, const hone_expr *index) {
    if (resize->coordinates == HONE_RESIZE_PYTORCH_HALF_PIXEL && resize->size[axis]->upper <= 1)
        return hone_term_real(terms, 0);
    bool centred = resize->coordinates != HONE_RESIZE_ASYMMETRIC;
    bool shifted_back = centred && resize->coordinates != HONE_RESIZE_TF_HALF_PIXEL;
    int position = float_size(terms, index);
    position = hone_term_with(terms, HONE_TERM_ADD, position, centred ? 0.5F : 0);
    position = hone_term_with(terms, HONE_TERM_DIV, position, resize->scale[axis]);
    return hone_term_with(terms, HONE_TERM_SUB, position, shifted_back ? 0.5F : 0);
}

static const hone_expr *bind_float(hone_terms *terms, int whole, const hone_expr *extent) {
    return hone_term_bind(terms, hone_term_unary(terms, HONE_TERM_TO_INT, whole), extent);
}

static taps taps_from(hone_terms *terms, const hone_expr *low, const hone_expr *extent, int weight) {
    return (taps){low, hone_index_clamp(terms->exprs, hone_expr_affine(terms->exprs, low, 1, 1), extent),
                  weight};
}

static taps float_linear_taps(hone_terms *terms, int position, const hone_expr *extent) {
    position = hone_term_with(terms, HONE_TERM_MAX, position, 0);
    int whole = hone_term_unary(terms, HONE_TERM_FLOOR, position);
    int weight = hone_term_binary(terms, HONE_TERM_SUB, position, whole);
    return taps_from(terms, bind_float(terms, whole, extent), extent, weight);
}

static int round_position(hone_terms *terms, int position, hone_resize_rounding rounding) {
    if (rounding == HONE_RESIZE_PREFER_FLOOR || rounding == HONE_RESIZE_PREFER_CEIL)
        position = hone_term_with(terms, HONE_TERM_ADD, position,
                                  rounding == HONE_RESIZE_PREFER_CEIL ? 0.5F : -0.5F);
    bool down = rounding == HONE_RESIZE_FLOOR || rounding == HONE_RESIZE_PREFER_CEIL;
    return hone_term_unary(terms, down ? HONE_TERM_FLOOR : HONE_TERM_CEIL, position);
}

static taps resize_taps(hone_terms *terms, const hone_resize *resize, int axis, const hone_expr *index,
                        const hone_expr *extent) {
    hone_exprs *exprs = terms->exprs;
    if (resize->repeat[axis] > 0)
        return (taps){.low = hone_expr_div_by(exprs, index, resize->repeat[axis])};
    float steps = resize->scale[axis] * SCALE_STEPS;
    if (steps == floorf(steps) || resize->coordinates == HONE_RESIZE_ALIGN_CORNERS) {
        ratio position = exact_position(exprs, resize, axis, index, extent);
        if (resize->linear)
            return linear_taps(terms, position, extent);
        return (taps){.low =
                          hone_index_clamp(exprs, nearest_index(exprs, position, resize->rounding), extent)};
    }
    int position = float_position(terms, resize, axis, index);
    if (resize->linear)
        return float_linear_taps(terms, position, extent);
    return (taps){.low = bind_float(terms, round_position(terms, position, resize->rounding), extent)};
}

// Blends along `axis` and those after it; `place` holds the choices made for the earlier ones.
static int blend(hone_lowering *lowering, const hone_value *input, const taps *axes, int axis,
                 hone_place *place) {
    hone_terms *terms = &lowering->terms;
    if (axis == input->shape.rank)
        return hone_lower_value(lowering, input, place);
    place->at[axis] = axes[axis].low;
    int low = blend(lowering, input, axes, axis + 1, place);
    if (!axes[axis].high)
        return low;
    low = hone_term_to_float(terms, low);
    place->at[axis] = axes[axis].high;
    int high = hone_term_to_float(terms, blend(lowering, input, axes, axis + 1, place));
    int rise = hone_term_binary(terms, HONE_TERM_SUB, high, low);
    return hone_term_binary(terms, HONE_TERM_ADD, low,
                            hone_term_binary(terms, HONE_TERM_MUL, rise, axes[axis].weight));
}

int hone_lower_resize(hone_lowering *lowering, const hone_node *node, const hone_place *place) {
    const hone_value *input = node->inputs[0];
    hone_resize resize;
    if (!hone_lower_check(lowering, hone_node_resize(lowering->graph, node, &resize)))
        return 0;
    taps axes[HONE_MAX_RANK] = {0};
    for (int axis = 0; axis < input->shape.rank; axis++)
        axes[axis] = resize_taps(&lowering->terms, &resize, axis, place->at[axis], input->shape.dims[axis]);
    hone_place inner = {0};
    int result = blend(lowering, input, axes, 0, &inner);
    return hone_term_is_float(&lowering->terms, result)
               ? hone_term_cast(&lowering->terms, result, input->type)
               : result;
}

// The length of one side of the photo on the canvas, as a float that is a whole number.
static int placed_side(hone_terms *terms, const hone_letterbox *letterbox, const hone_shape *photo,
                       int side) {
    if (letterbox->fit == HONE_FIT_STRETCH)
        return hone_term_real(terms, (float)letterbox->size[side]);
    int ratios[2];
    for (int i = 0; i < 2; i++) {
        int canvas = hone_term_real(terms, (float)letterbox->size[i]);
        ratios[i] = hone_term_binary(terms, HONE_TERM_DIV, canvas, float_size(terms, photo->dims[1 + i]));
    }
    int factor = hone_term_binary(terms, letterbox->fit == HONE_FIT_CROP ? HONE_TERM_MAX : HONE_TERM_MIN,
                                  ratios[0], ratios[1]);
    int scaled = hone_term_binary(terms, HONE_TERM_MUL, float_size(terms, photo->dims[1 + side]), factor);

    // This is floor(scaled + 0.5), in a form where no compiler can fuse the product with the sum.
    int halves = hone_term_unary(terms, HONE_TERM_FLOOR, hone_term_with(terms, HONE_TERM_MUL, scaled, 2));
    int rounded = hone_term_unary(terms, HONE_TERM_CEIL, hone_term_with(terms, HONE_TERM_MUL, halves, 0.5F));
    return hone_term_with(terms, HONE_TERM_MAX, rounded, 1);
}

// The position is ((2 * along + 1) * extent - placed) / (2 * placed). Floats find its whole part, and
// integers what is left, since in a large photo f32 has few digits to spare for the weight.
static taps photo_taps(hone_terms *terms, int along, int placed, const hone_expr *extent) {
    int below = hone_term_with(terms, HONE_TERM_MUL, placed, 2);
    int unit = hone_term_binary(terms, HONE_TERM_DIV, hone_term_real(terms, 1), below);
    int above = hone_term_with(terms, HONE_TERM_ADD, hone_term_with(terms, HONE_TERM_MUL, along, 2), 1);
    above = hone_term_binary(terms, HONE_TERM_MUL, above, hone_term_index(terms, extent));
    above = hone_term_binary(terms, HONE_TERM_SUB, above, hone_term_unary(terms, HONE_TERM_TO_INT, placed));
    above = hone_term_with(terms, HONE_TERM_MAX, above, 0);
    int whole = hone_term_binary(terms, HONE_TERM_MUL, hone_term_to_float(terms, above), unit);
    whole = hone_term_unary(terms, HONE_TERM_TO_INT, whole);
    int taken =
        hone_term_binary(terms, HONE_TERM_MUL, whole, hone_term_unary(terms, HONE_TERM_TO_INT, below));
    int rest = hone_term_to_float(terms, hone_term_binary(terms, HONE_TERM_SUB, above, taken));
    int weight = hone_term_binary(terms, HONE_TERM_MUL, rest, unit);
    return taps_from(terms, hone_term_bind(terms, whole, extent), extent, weight);
}

static int by_channel(hone_terms *terms, const hone_expr *channel, const float numbers[3]) {
    int result = hone_term_real(terms, numbers[0]);
    for (int i = 1; i < 3; i++) {
        int earlier = hone_term_before(terms, channel, hone_expr_constant(terms->exprs, i));
        result = hone_term_select(terms, earlier, result, hone_term_real(terms, numbers[i]));
    }
    return result;
}

int hone_lower_letterbox(hone_lowering *lowering, const hone_node *node, const hone_place *place) {
    hone_terms *terms = &lowering->terms;
    const hone_value *photo = node->inputs[0];
    const hone_expr *channel = place->at[1];
    hone_letterbox letterbox;
    if (!hone_lower_check(lowering, hone_node_letterbox(node, &letterbox)))
        return 0;
    taps axes[HONE_MAX_RANK] = {{.low = place->at[0]}};
    axes[3].low = letterbox.bgr ? hone_expr_affine(lowering->exprs, channel, -1, 2) : channel;
    int along[2];
    int placed[2];
    for (int side = 0; side < 2; side++) {
        placed[side] = placed_side(terms, &letterbox, &photo->shape, side);
        along[side] = hone_term_index(terms, place->at[2 + side]);
        if (letterbox.fit != HONE_FIT_CORNER) {
            // The margin is floor((canvas - placed) / 2), and this is its negative.
            int excess = hone_term_with(terms, HONE_TERM_SUB, placed[side], (float)letterbox.size[side]);
            int shift =
                hone_term_unary(terms, HONE_TERM_CEIL, hone_term_with(terms, HONE_TERM_MUL, excess, 0.5F));
            along[side] = hone_term_binary(terms, HONE_TERM_ADD, along[side],
                                           hone_term_unary(terms, HONE_TERM_TO_INT, shift));
        }
        axes[1 + side] = photo_taps(terms, along[side], placed[side], photo->shape.dims[1 + side]);
    }
    hone_place inner = {0};
    int pixel = blend(lowering, photo, axes, 0, &inner);
    int fill = hone_term_real(terms, letterbox.fill);
    for (int side = 0; side < 2; side++) {
        int end = hone_term_unary(terms, HONE_TERM_TO_INT, placed[side]);
        pixel = hone_term_select(terms, hone_term_with(terms, HONE_TERM_LESS, along[side], 0), fill, pixel);
        pixel =
            hone_term_select(terms, hone_term_binary(terms, HONE_TERM_LESS, along[side], end), pixel, fill);
    }
    pixel = hone_term_binary(terms, HONE_TERM_SUB, pixel, by_channel(terms, channel, letterbox.mean));
    return hone_term_binary(terms, HONE_TERM_MUL, pixel, by_channel(terms, channel, letterbox.scale));
}
