// A plan says how a graph runs on one kind of device: buffers, and steps that each become one kernel.
// Back ends read it and never change it. The same graph and target always give the same plan.
#ifndef HONE_PLAN_PLAN_H
#define HONE_PLAN_PLAN_H

#include "graph/geometry.h"
#include "plan/formula.h"

// Images are read and written in groups of this many channels.
#define HONE_CHANNEL_GROUP 8
// A plan with 8-bit images aligns all of its images, parts and stores to this many, which is 16 bytes of
// codes.
#define HONE_CODE_GROUP 16
#define HONE_MAX_BORDER_CLASSES 256
#define HONE_MAX_OPERANDS 4
#define HONE_MAX_HEAD_SIZE 128
#define HONE_MAX_STEP_INPUTS 3
#define HONE_MAX_POOL_PARTS 4
#define HONE_WIDEST_POOL 17 // that counts as wide
#define HONE_MAX_NORM_SHARES 128
#define HONE_MAX_LANES 8
#define HONE_BUFFER_ALIGNMENT 256

typedef enum hone_space {
    HONE_SPACE_ARENA,  // a context's working memory
    HONE_SPACE_INPUT,  // the caller's, row-major and aligned only to its type. No anchor touches it
    HONE_SPACE_OUTPUT, // likewise, and never read
    HONE_SPACE_CONSTANT,
} hone_space;

struct hone_buffer {
    int id; // its place in the plan's list
    const char *name;
    hone_space space;
    hone_type type;
    const hone_expr *elements;
    size_t bytes;     // at the largest declared shape
    size_t offset;    // in the arena
    int binding;      // which of the graph's inputs or outputs
    const void *data; // a constant's elements, at any alignment
    int pitch;        // channels a pixel in a buffer of pixels, or 0 for a row-major one
    float *scales;    // one for each of those channels if they hold codes, or else NULL
    float *zeros;
};

// Any tensor: element (i, j, ...) is at offset + i * strides[0] + j * strides[1] + ...
typedef struct hone_view {
    const hone_buffer *buffer;
    const hone_expr *offset;
    const hone_expr *strides[HONE_MAX_RANK];
    const hone_node *rounding; // the Quantize whose codes the buffer holds, or NULL
    float code_shift;          // what each has had added, to be of the buffer's type
} hone_view;

// A range of channels in an arena buffer of pixels: channel c of pixel (n, y, x) is element
// ((n * height + y) * width + x) * pitch + offset + c. The three counts are multiples of HONE_CHANNEL_GROUP,
// and every channel in the range holds a number that an earlier step wrote, pad lanes included.
//
// A buffer of i8, u8 or e4m3 holds codes, and channel c stands for (code - zeros[c]) * scales[c]. A store
// writes value * (1 / scales[c]) + zeros[c], rounded to nearest even and saturated.
typedef struct hone_image {
    const hone_buffer *buffer;
    const hone_expr *batch;
    const hone_expr *height;
    const hone_expr *width;
    int pitch;
    int offset;
    int channels;
    const float *scales; // one for each of `channels`, or NULL for floats
    const float *zeros;  // likewise, and NULL if all are 0
} hone_image;

// Sends the step's channels from `first` on to all of `target`. A result goes to as many places as its
// readers need, which is how Concat costs nothing. With `repeat` above 1 each pixel is written to a block of
// that height [0] and width [1], which is nearest upsampling.
typedef struct hone_store {
    int first; // a multiple of HONE_CHANNEL_GROUP
    hone_image target;
    int repeat[2];
    bool unwritten; // only the sequel reads it; its buffer gives a type and a grid, but may have no place
} hone_store;

// An epilogue's further input: an image of the step's own size and channels, or else a number for each
// channel.
typedef struct hone_operand {
    hone_image image;
    const float *per_channel; // one for each of the step's channels, or NULL for an image
} hone_operand;

// Consecutive channels of a step that belong to one node. The lanes up to the next group hold finite numbers.
typedef struct hone_part {
    const hone_node *node;
    int first; // a multiple of HONE_CHANNEL_GROUP
    int count;
    const hone_value *value; // what the channels hold, after any epilogue
} hone_part;

// What a step makes when it makes an image. Channels that no store asks for may be skipped.
typedef struct hone_result {
    const hone_expr *batch;
    const hone_expr *height;
    const hone_expr *width;
    int channels; // all parts, with their pad lanes
    hone_part *parts;
    int part_count;
    hone_type type;     // of the floats that it stores or has as operands: f32, f16 or bf16
    hone_store *stores; // each is of that type or of codes, with scales of its own
    int store_count;
    hone_formula epilogue; // no terms means none, as for every map. It holds no INDEX, LOAD or BIND
    hone_operand operands[HONE_MAX_OPERANDS];
    int operand_count;
} hone_result;

// A max pool that a convolution takes of its sums, before the epilogue. Its stride is 2, its window 2 or 3,
// and its padding at most 1. The step's result is then the pool's.
typedef struct hone_pooling {
    hone_window window;
    const hone_expr *height; // of the image of sums; NULL if there is no pool
    const hone_expr *width;
} hone_pooling;

// Convolution, depthwise convolution and matrix product. Sibling convolutions are parts of one step.
// Back ends get the weights from the hone_conv_ functions below, already in the input's physical order.
//
// Over codes, channel o is hone_conv_multiplier(o) * sum(weight * code) + the bias of the pixel's border
// class. The weights are then i8 over i8 or u8, and e4m3 over e4m3. A depthwise step is simpler: it is
// sum(weight * (code - zero)) + bias over the taps inside, with weights of any floats and one border class.
typedef struct hone_conv {
    hone_image input;
    hone_window window; // positions outside the input read as 0; the result's size says how far it slides
    int groups;
    const int *channel_places; // for each channel that the nodes read, its place in the input
    int block[2]; // above 1, the input is the nodes' image with blocks of this size moved into channels
    hone_window node_window; // the window before that move
    // The target has a use for 2:4 weights, and each four of the input's channels has at most two.
    bool sparse;
    bool tf32;      // the products may round f32 operands to TF32
    bool full_sums; // FP32 was asked for, so sums of FP8 products may not lose their low bits

    // Padding reads as code 0, so over zero points the bias depends on how many taps fall outside. These are
    // the most that can, before and after the input, down [0] and across [1]; without zero points they are 0.
    int cut_before[2];
    int cut_after[2];

    hone_pooling pooling;
} hone_conv;

static inline bool hone_conv_pools(const hone_conv *conv) {
    return conv->pooling.height != NULL;
}

typedef struct hone_pool {
    hone_image input; // the same channels as each part of the result
    hone_window window;
    // How much narrower each part's window is at both ends, down [0] and across [1]. Only a wide pool has
    // several parts.
    int insets[HONE_MAX_POOL_PARTS][2];
    bool average;       // or else the maximum
    bool count_padding; // an average divides by the positions inside the declared padding too
} hone_pool;

// (x - mean) / sqrt(variance + epsilon) * gain + bias, with the statistics in f32 at least.
typedef struct hone_norm {
    hone_image input; // channel c at place c
    int channels;     // the real ones
    int groups; // 0 normalises each pixel over its channels; else each image over a group's channels and all
                // pixels
    const float *gain; // result.channels each, zero-padded
    const float *bias;
    float epsilon;

    // Two steps may share a group norm. The first has no stores, and leaves the second two sums for each
    // group over each share of an image's pixels. The back end chooses the shares, and lays them out.
    const hone_buffer *sums; // f32 [batch, HONE_MAX_NORM_SHARES, groups, 2], or NULL
    bool only_sums;
} hone_norm;

typedef struct hone_gate_layer {
    const hone_value *weights; // a constant [outputs, inputs, 1, 1]
    const hone_value *bias;    // or NULL
    hone_formula activation;   // of operand 0
} hone_gate_layer;

// Squeeze-and-excite: each channel of an image times what two layers make of all the channels' means.
typedef struct hone_gate {
    hone_image input; // channel c at place c, and never codes
    int channels;     // the real ones
    int hidden;       // outputs of the first layer
    hone_gate_layer layers[2];
} hone_gate;

// For each image and head, softmax(scale * query key' + bias) value. Tokens are pixels, and a head is a run
// of channels. The result has the query's size, and no epilogue. A query whose scores are all -inf gives
// zeros.
typedef struct hone_attention {
    hone_image query; // channel c at place c, and never codes
    hone_image key;   // with at least one pixel, and as many as `value`
    hone_image value;
    int heads;
    int head_size; // a multiple of 8, at most 128
    float scale;
    const hone_buffer *bias;      // f32 [bias_images, heads or 1, queries or 1, keys], or NULL
    const hone_expr *bias_images; // image i takes part i % bias_images
    bool bias_by_head;
    bool bias_by_query;
} hone_attention;

typedef enum hone_reduction {
    HONE_REDUCE_NONE,
    HONE_REDUCE_SUM,
    HONE_REDUCE_PRODUCT,
    HONE_REDUCE_MAX,
    HONE_REDUCE_MIN,
    HONE_REDUCE_ARGMAX, // the first position of the largest, as an integer
} hone_reduction;

// A box of a map's output. Variables 0 to rank - 1 run over `extents`, the last fastest.
typedef struct hone_piece {
    int rank;
    const hone_expr *extents[HONE_MAX_RANK];
    hone_formula formula;
    const hone_expr *target; // the element of the map's output to write, when it has one
} hone_piece;

// A map either fills `output`, piece by piece, or makes the step's result. Then it has one piece whose
// variables are (n, y, x, c), with c over the real channels. Floats are stored rounded to nearest, integers
// wrap, and the formula's kind of number matches the buffer's.
typedef struct hone_map {
    hone_piece *pieces;
    int piece_count;
    const hone_buffer *output;

    // A reduction has one piece. Variable `rank` runs over `length`, and the formula's values are combined.
    hone_reduction reduction;
    const hone_expr *length;
    bool contiguous; // neighbours along the reduction are nearer in memory than neighbouring outputs are

    // Every LOAD from a buffer of pixels falls inside one of these. They are what the step depends on.
    hone_image *images;
    int image_count;
} hone_map;

// Greedy suppression, best score first and the lower index on a tie. All buffers are row-major.
typedef struct hone_nms {
    const hone_buffer *boxes;      // f32 [batch, candidates, 4]: x1, y1, x2, y2
    const hone_buffer *scores;     // f32 [batch, candidates]
    const hone_buffer *classes;    // i32 [batch, candidates]
    const hone_buffer *detections; // f32 [batch, max_boxes, 6]: box, score, class; zeros after the count
    const hone_buffer *counts;     // i32 [batch]
    const hone_buffer *scratch;    // i32 [batch, candidates]
    const hone_expr *batch;
    const hone_expr *candidates;
    int max_boxes;
    float score_threshold; // a candidate's score is above this
    float iou_threshold;   // a box is dropped when its overlap with a better one is above this
    bool across_classes;
} hone_nms;

// One node of an operator in operations.def. The buffers are row-major, aligned to their type, and have the
// shapes of the node's values. Floats have the type that the operator's rule asks for.
typedef struct hone_operation {
    const hone_node *node;
    const hone_buffer **inputs; // NULL for one that is left out or unread
    const hone_buffer **outputs;
    const hone_buffer *scratch; // or NULL
    double work;
} hone_operation;

typedef enum hone_step_kind {
    HONE_STEP_CONV,
    HONE_STEP_DEPTHWISE, // `conv`, where channel c of the result reads channel c of the input alone
    HONE_STEP_POOL,
    HONE_STEP_MAP,
    HONE_STEP_NMS,
    HONE_STEP_OPERATION,
    HONE_STEP_NORM,
    HONE_STEP_ATTENTION,
    HONE_STEP_GATE,
} hone_step_kind;

typedef struct hone_step {
    int id; // its place in the plan's list, which is an order that can run
    hone_step_kind kind;
    const char *name;
    const hone_node **nodes; // all that it computes
    int node_count;
    bool only_moves; // a map that does no arithmetic; a reason with the topic "copy" says why it exists

    hone_result result; // no stores when the step makes no image
    hone_conv conv;
    hone_pool pool;
    hone_norm norm;
    hone_attention attention;
    hone_gate gate;
    hone_map map;
    hone_nms nms;
    hone_operation operation;

    // A 1x1 convolution that this one's kernel goes on to, over its channels from `sequel_first` on; or NULL.
    // It is not in the plan's list, has no image among its operands, and its nodes are the last of this
    // step's.
    const struct hone_step *sequel;
    int sequel_first;

    // Steps may run side by side as long as each starts after those it waits for. A lane is a chain of steps.
    int lane;
    int waits[HONE_MAX_LANES]; // step ids, at most one a lane, and none that another implies
    int wait_count;
} hone_step;

// What the planner needs to know about a device.
typedef struct hone_target {
    hone_type narrowest; // HONE_F16 if images may be kept in it, where the precision or the model says so
    int lanes;           // 1 runs the steps in order
    bool blocked_stem;   // a strided convolution over few channels wants blocks of pixels moved into channels
    int max_stride;      // a convolution with a larger stride gets the same treatment; 0 for no limit
    bool sparse;         // it can skip the zeros of 2:4 weights, so the planner looks for them
    unsigned codes;      // the HONE_TYPE_BIT of each 8-bit type that it takes; it computes others as floats
    bool wide_groups;    // it wants HONE_CODE_GROUP in every plan
    bool gates;          // it has a kernel for HONE_STEP_GATE
    bool pyramids;       // and one for pools of several parts
    bool split_norms;    // and for group norms in two steps
    bool pools_sums;     // and for a convolution with a hone_pooling
    bool joins_shortcuts; // the sum of two 1x1 convolutions is better made by one

    // Why the step cannot have the sequel that it is given, or NULL if it can. NULL for a target with no
    // sequels.
    const char *(*why_no_sequel)(const hone_step *step);
} hone_target;

#define HONE_TYPE_BIT(type) (1U << (type))

typedef enum hone_precision {
    HONE_PRECISION_MODEL, // the model's own types
    HONE_PRECISION_FP32,
    HONE_PRECISION_FP16,
    HONE_PRECISION_TF32, // images are f32
    HONE_PRECISION_BF16, // images are bf16 where the target's narrowest type is f16
    HONE_PRECISION_INT8, // the build quantises the graph; what is left in floats is as in FP16
    HONE_PRECISION_FP8,  // likewise
} hone_precision;

static inline bool hone_precision_is_8_bits(hone_precision precision) {
    return precision == HONE_PRECISION_INT8 || precision == HONE_PRECISION_FP8;
}

typedef struct hone_plan_options {
    hone_target target;
    hone_precision precision;
    size_t guard_bytes; // for tests: above 0, no buffers share memory and this much follows each one unused
    bool writes_all;    // no store is left unwritten, so that each can be looked at; the kernels are the same
} hone_plan_options;

typedef struct hone_plan {
    hone_arena arena;
    hone_graph *graph;
    hone_buffer **buffers;
    int buffer_count;
    hone_buffer **inputs; // one for each of the graph's
    hone_buffer **outputs;
    hone_step **steps;
    int step_count;
    size_t arena_bytes;
    size_t live_bytes; // the most of it that is in use at once, with one step at a time
    int group;         // HONE_CHANNEL_GROUP or HONE_CODE_GROUP
    const hone_buffer *counts[HONE_MAX_SYMBOLS]; // for a counted symbol, its i64, which outlives the run
    hone_reasons reasons;
} hone_plan;

// Rewrites the graph as the target needs, so each plan needs a graph of its own, which must outlive it.
// The plan has passed hone_plan_verify.
hone_status *hone_plan_create(hone_graph *graph, const hone_plan_options *options, hone_plan **out);
void hone_plan_free(hone_plan *plan);

// The same steps, but with every image in f32, for measuring what the narrow ones would have to hold.
hone_status *hone_plan_create_wide(hone_graph *graph, const hone_plan_options *options, hone_plan **out);

// The type of the value's image on a target that has the narrow ones.
hone_type hone_storage_type(hone_precision precision, const hone_value *value);

// A maximum with a window of 5 to HONE_WIDEST_POOL that moves by one pixel, and always holds one of the
// image.
bool hone_pool_is_wide(const hone_pool *pool);

// An anchor takes these into its epilogue whatever reads their result.
bool hone_is_activation(hone_op op);

// Checks, with no device, that whatever a step reads was written by a step that it waits for, and that two
// buffers share memory only if every access to one is ordered before the first write to the other.
hone_status *hone_plan_verify(const hone_plan *plan);

// The images that a step reads, apart from a map's and its epilogue's. Returns how many.
int hone_step_inputs(const hone_step *step, const hone_image *images[HONE_MAX_STEP_INPUTS]);

// Whether each pixel of a convolution's result comes from the same one of its input alone.
bool hone_conv_is_pointwise(const hone_step *step);

// At the typical shape.
double hone_image_bytes(const hone_image *image);

// A bit for each counted symbol that the step's sizes use. It waits for the steps that count them.
unsigned hone_step_counts(const hone_step *step);

// One line a step.
void hone_plan_print(hone_text *text, const hone_plan *plan);
const char *hone_step_kind_name(const hone_step *step);

// The channels of the input, from `*begin` to before `*end`, that the step's channels from `first` to before
// `first + count` depend on. Both are multiples of HONE_CHANNEL_GROUP. All of these are safe from any thread.
void hone_conv_input_range(const hone_step *step, int first, int count, int *begin, int *end);

// The weights of one of the step's channels, as [kernel height][kernel width][count] over the input's
// channels from `begin` on. Any range may be asked for: what has no weight, past the end too, is 0.
void hone_conv_weights(const hone_step *step, int channel, int begin, int count, float *weights);

// Turns weights from hone_conv_weights into the bytes of their codes. The input must hold codes.
void hone_conv_encode_weights(const hone_conv *conv, const float *weights, size_t count, void *codes);

// 1 over floats and in a depthwise step, and 0 for a pad lane.
float hone_conv_multiplier(const hone_step *step, int channel);

// Where no tap is cut, which is border class 0. Zero points are folded in.
float hone_conv_bias(const hone_step *step, int channel);

// Along an axis, a pixel's class is (taps cut before) * (cut_after + 1) + (taps cut after). Its border class
// is (class down) * (classes across) + (class across).
int hone_conv_border_classes(const hone_conv *conv);

// The channel's bias in each border class, `stride` floats apart.
void hone_conv_border_biases(const hone_step *step, int channel, float *biases, size_t stride);

#endif
