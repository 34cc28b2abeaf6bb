// The forms of Resize that the graph lacks, as a gather and a weighted sum along each axis.
#include <string.h>

#include "onnx/taps.h"

enum {
    HALF_PIXEL,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL,
    SYMMETRIC,
    CROP
};

typedef struct resizing {
    filter kind;
    int coordinates;
    int rounding;
    bool antialias;
    bool excludes_outside;
    float cubic_a;
    float fill;
    hone_axes axes;
    double scales[HONE_MAX_RANK]; // 0 where it is the output's size over the input's
    hone_shape shape;
} resizing;

static bool has_string(const hone_builder *b, const char *name, const char *string) {
    const hone_onnx_attribute *found = hone_onnx_find_attribute(b->draft->node, name, HONE_ONNX_STRING);
    return found && found->bytes.size == strlen(string) && !memcmp(found->bytes.data, string, strlen(string));
}

static bool suits_the_graph(const hone_builder *b) {
    const hone_onnx_attribute *antialias =
        hone_onnx_find_attribute(b->draft->node, "antialias", HONE_ONNX_INT);
    return !(antialias && antialias->ints[0]) && !has_string(b, "mode", "cubic") &&
           !has_string(b, "coordinate_transformation_mode", "half_pixel_symmetric") &&
           !has_string(b, "coordinate_transformation_mode", "tf_crop_and_resize") &&
           !has_string(b, "keep_aspect_ratio_policy", "not_larger") &&
           !has_string(b, "keep_aspect_ratio_policy", "not_smaller");
}

static void keep_aspect(hone_builder *b, resizing *r, bool covers) {
    const hone_expr *const *in = b->inputs[0]->shape.dims;
    double scale = covers ? 0 : INFINITY;
    for (int i = 0; i < r->axes.count; i++) {
        const hone_expr *size = r->shape.dims[r->axes.items[i]];
        const hone_expr *old = in[r->axes.items[i]];
        if (!hone_expr_is_constant(size) || !hone_expr_is_constant(old) || old->value == 0) {
            hone_build_refuse(b, HONE_UNSUPPORTED, "keep_aspect_ratio_policy needs fixed sizes");
            return;
        }
        double ratio = (double)size->value / (double)old->value;
        scale = covers ? fmax(scale, ratio) : fmin(scale, ratio);
    }
    for (int i = 0; i < r->axes.count; i++) {
        int axis = r->axes.items[i];
        r->scales[axis] = scale;
        r->shape.dims[axis] = hone_fixed(b, (int64_t)fmin(scale * (double)in[axis]->value + 0.5, 0x1p57));
    }
}

// Opset 11 leaves out an operand by giving an empty one.
static hone_value *unless_empty(hone_value *operand) {
    return operand && hone_value_elements(operand) > 0 ? operand : NULL;
}

// A plain Resize, which nothing will read, checks the operands and works out the shape.
static void find_sizes(hone_builder *b, resizing *r) {
    static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
    const hone_onnx_attribute *listed = hone_take(b, "axes", HONE_ONNX_INTS);
    hone_setting settings[2] = {{0}};
    if (listed)
        settings[0] = (hone_setting){"axes", listed->ints, listed->count, NULL};
    hone_value *inputs[] = {b->inputs[0], NULL, unless_empty(b->inputs[2]), unless_empty(b->inputs[3])};
    hone_value *plain = hone_build(b, HONE_OP_Resize, inputs, HONE_COUNT(inputs), settings);
    hone_resize geometry;
    if (b->failure || !hone_build_check(b, hone_node_resize(b->graph, plain->producer, &geometry)))
        return;
    hone_graph_remove_node(b->graph, plain->producer);
    r->shape = plain->shape;
    r->axes = hone_first_axes(listed ? 0 : r->shape.rank);
    for (int i = 0; listed && i < listed->count; i++)
        hone_build_check(b, hone_axes_add(&r->axes, listed->ints[i], r->shape.rank));
    for (int axis = 0; axis < r->shape.rank; axis++)
        r->scales[axis] = geometry.scale[axis];
    int policy = hone_take_choice(b, "keep_aspect_ratio_policy", policies);
    if (policy && r->axes.count > 0 && r->scales[r->axes.items[0]] == 0)
        keep_aspect(b, r, policy == 2);
}

static double roi_bound(const hone_builder *b, const resizing *r, int entry, int end) {
    const hone_value *roi = b->inputs[1];
    return r->coordinates == CROP ? hone_element_float(roi->data, roi->type, end * r->axes.count + entry)
                                  : end;
}

// In f64, which fixed sizes fold in.
static hone_value *resize_positions(hone_builder *b, const resizing *r, int entry) {
    int axis = r->axes.items[entry];
    const hone_expr *from = b->inputs[0]->shape.dims[axis];
    const hone_expr *to = r->shape.dims[axis];
    hone_value *x = hone_build_cast(b, hone_build_count(b, to), HONE_F64);
    hone_value *several = hone_build_with(b, HONE_OP_Greater, size_like(b, to, 0, x), 1);
    if (r->coordinates == ALIGN_CORNERS || r->coordinates == CROP) {
        hone_value *last = size_like(b, from, -1, x);
        x = product(b, x, last);
        x = hone_build_binary(b, HONE_OP_Div, x, size_like(b, to, -1, x));
        x = hone_build_where(b, several, x,
                             hone_build_with(b, HONE_OP_Mul, last, r->coordinates == CROP ? 0.5 : 0));
        double start = roi_bound(b, r, entry, 0);
        x = hone_build_with(b, HONE_OP_Mul, x, roi_bound(b, r, entry, 1) - start);
        return hone_build_binary(b, HONE_OP_Add, x, hone_build_with(b, HONE_OP_Mul, last, start));
    }
    x = hone_build_with(b, HONE_OP_Add, x, r->coordinates == ASYMMETRIC ? 0 : 0.5);
    if (r->coordinates == SYMMETRIC)
        x = hone_build_binary(b, HONE_OP_Sub, x, affine(b, size_like(b, to, 0, x), 0.5, 0));
    if (r->scales[axis] != 0) {
        x = hone_build_with(b, HONE_OP_Div, x, r->scales[axis]);
    } else {
        x = product(b, x, size_like(b, from, 0, x));
        x = hone_build_binary(b, HONE_OP_Div, x, size_like(b, to, 0, x));
    }
    if (r->coordinates == SYMMETRIC)
        x = hone_build_binary(b, HONE_OP_Add, x, affine(b, size_like(b, from, 0, x), 0.5, 0));
    if (r->coordinates != ASYMMETRIC && r->coordinates != TF_HALF_PIXEL)
        x = hone_build_with(b, HONE_OP_Sub, x, 0.5);
    return r->coordinates == PYTORCH_HALF_PIXEL ? masked(b, several, x) : x;
}

static hone_value *nearest_places(hone_builder *b, hone_value *position, int rounding) {
    static const double shifts[] = {
        [HONE_RESIZE_PREFER_FLOOR] = -0.5, [HONE_RESIZE_PREFER_CEIL] = 0.5, [HONE_RESIZE_CEIL] = 0};
    bool down = rounding == HONE_RESIZE_FLOOR || rounding == HONE_RESIZE_PREFER_CEIL;
    position = hone_build_with(b, HONE_OP_Add, position, shifts[rounding]);
    return hone_build_cast(b, hone_build_unary(b, down ? HONE_OP_Floor : HONE_OP_Ceil, position), HONE_I64);
}

static hone_value *filter_axis(hone_builder *b, const resizing *r, hone_value *x, hone_value *position,
                               int axis) {
    const hone_expr *from = b->inputs[0]->shape.dims[axis];
    const hone_expr *to = r->shape.dims[axis];
    double squeeze = r->antialias ? r->scales[axis] : 1;
    if (squeeze == 0 && !(hone_expr_is_constant(from) && hone_expr_is_constant(to)))
        return hone_build_refuse(b, HONE_UNSUPPORTED, "antialias needs scales, or fixed sizes");
    squeeze = fmin(squeeze == 0 ? (double)to->value / (double)from->value : squeeze, 1);
    if (squeeze * MOST_TAPS < 4)
        return hone_build_refuse(b, HONE_UNSUPPORTED, "antialias would need too wide a filter");
    taps read = filter_taps(b, position, r->kind, r->cubic_a, squeeze);
    if (r->excludes_outside)
        read.weights = masked(b, is_inside(b, read.places, from), read.weights);
    if (r->excludes_outside || r->antialias) {
        hone_value *sum = hone_build_reduce(b, HONE_OP_ReduceSum, read.weights, 1U << 1, true);
        read.weights = hone_build_binary(b, HONE_OP_Div, read.weights, sum);
    }
    read.weights = hone_build_trail(b, hone_build_cast(b, read.weights, x->type), r->shape.rank - 1 - axis);
    x = product(b, hone_build_gather(b, x, clamped(b, read.places, from), axis), read.weights);
    return hone_build_reduce(b, HONE_OP_ReduceSum, x, 1U << (axis + 1), false);
}

static const char *const coordinates[] = {
    "half_pixel",           "pytorch_half_pixel",   "align_corners",      "asymmetric",
    "tf_half_pixel_for_nn", "half_pixel_symmetric", "tf_crop_and_resize", NULL};

static void take_resizing(hone_builder *b, resizing *r) {
    static const char *const modes[] = {"nearest", "linear", "cubic", NULL};
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL};
    *r = (resizing){.kind = (filter)hone_take_choice(b, "mode", modes)};
    r->coordinates = hone_take_choice(b, "coordinate_transformation_mode", coordinates);
    r->rounding = hone_take_choice(b, "nearest_mode", roundings);
    r->antialias = hone_take_int(b, "antialias", 0) != 0;
    r->excludes_outside = hone_take_int(b, "exclude_outside", 0) != 0;
    r->cubic_a = hone_take_float(b, "cubic_coeff_a", -0.75F);
    r->fill = hone_take_float(b, "extrapolation_value", 0);
    find_sizes(b, r);
    const hone_value *roi = b->inputs[1];
    if (r->coordinates == CROP && (!roi || !roi->data || hone_value_elements(roi) != 2 * r->axes.count))
        hone_build_refuse(b, HONE_UNSUPPORTED,
                          "roi must be a constant with a start and an end for each axis");
}

// Bytes are interpolated as floats, and rounded to the nearest. codes.c knows this form.
static hone_value *interpolate_bytes(hone_builder *b) {
    resizing r;
    take_resizing(b, &r);
    hone_setting settings[4] = {{"mode", NULL, 0, "linear"},
                                {"coordinate_transformation_mode", NULL, 0, coordinates[r.coordinates]}};
    const hone_onnx_attribute *listed = hone_take(b, "axes", HONE_ONNX_INTS);
    if (listed)
        settings[2] = (hone_setting){"axes", listed->ints, listed->count, NULL};
    hone_value *inputs[] = {hone_build_cast(b, b->inputs[0], HONE_F32), NULL, unless_empty(b->inputs[2]),
                            unless_empty(b->inputs[3])};
    hone_value *x = hone_build(b, HONE_OP_Resize, inputs, HONE_COUNT(inputs), settings);
    return hone_build_cast(b, hone_build_unary(b, HONE_OP_Round, x), b->inputs[0]->type);
}

hone_value *hone_expand_resize(hone_builder *b) {
    if (suits_the_graph(b)) {
        bool of_bytes = b->inputs[0]->type == HONE_U8 || b->inputs[0]->type == HONE_I8;
        bool is_old = b->draft->import->model.opset < 11;
        return of_bytes && !is_old && has_string(b, "mode", "linear") ? interpolate_bytes(b) : NULL;
    }
    resizing r;
    take_resizing(b, &r);
    if (r.kind != NEAREST)
        hone_build_check(b, hone_expect_float(b->inputs[0]));
    hone_value *x = hone_build_wide(b, b->inputs[0]);
    hone_value *inside = hone_build_number(b, HONE_BOOL, 1);
    for (int entry = 0; entry < r.axes.count && !b->failure; entry++) {
        int axis = r.axes.items[entry];
        const hone_expr *from = b->inputs[0]->shape.dims[axis];
        if (from == r.shape.dims[axis] && (r.scales[axis] == 0 || r.scales[axis] == 1) &&
            roi_bound(b, &r, entry, 0) == 0 && roi_bound(b, &r, entry, 1) == 1)
            continue;
        hone_value *position = resize_positions(b, &r, entry);
        if (r.kind == NEAREST)
            x = hone_build_gather(b, x, clamped(b, nearest_places(b, position, r.rounding), from), axis);
        else
            x = filter_axis(b, &r, x, position, axis);
        if (r.coordinates == CROP)
            inside =
                hone_build_binary(b, HONE_OP_And, inside,
                                  hone_build_trail(b, is_inside(b, position, from), r.shape.rank - 1 - axis));
    }
    if (r.coordinates == CROP)
        x = hone_build_where(b, inside, x, hone_build_number(b, x->type, r.fill));
    return hone_build_cast(b, x, b->inputs[0]->type);
}
