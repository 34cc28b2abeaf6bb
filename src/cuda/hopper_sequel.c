// A sequel on Hopper: its leader stages a tile of all its channels, which is then an operand as it lies. The
// sequel has the same pixels and warps, keeps all its weights in shared memory, and stores from registers.
#include "cuda/hopper.h"

#include "base/number.h"

enum {
    STEP_BYTES = 32,
    MOST_CHANNELS = 256,
    MOST_SEQUEL_BYTES = 64 << 10, // of weights, which stay in shared memory
    MOST_BYTES = 192 << 10,       // of both layers' weights; with more, narrower tiles are faster
};

hone_tiling hone_hopper_sequel_tiling(const hone_step *leader, const hone_tiling *tiling) {
    const int channels = leader->sequel->result.channels;
    const int team_rows = tiling->turns ? 64 : 64 * tiling->groups;
    hone_tiling own = *tiling;
    own.channels = tiling->weights_first ? (int)hone_round_up(channels, team_rows) : channels;
    own.chunk = STEP_BYTES;
    own.staged = 0;
    own.sparse = 0;
    return own;
}

bool hone_hopper_lay_out_sequel(const hone_step *leader, const hone_tiling *tiling,
                                const hone_hopper_layout *layout, hone_hopper_layout *out) {
    const hone_step *sequel = leader->sequel;
    const hone_tiling own = hone_hopper_sequel_tiling(leader, tiling);
    *out = *layout;
    out->format = hone_hopper_format_of(sequel);
    const int bytes = out->format->element_bytes;
    out->step_bytes = out->weight_row_bytes = STEP_BYTES;
    out->taps = out->row_taps = out->stage_taps = 1;
    out->steps = out->chunks = (int)hone_divide_up((int64_t)sequel->conv.input.channels * bytes, STEP_BYTES);
    out->staging_bytes = 0;

    // The staged tile must be whole steps of swizzled rows, a row for each of the operand's.
    const int first_byte = leader->sequel_first * bytes;
    const bool swizzled = layout->box_bytes == 32 || layout->box_bytes == 64 || layout->box_bytes == 128;

    // Zero weights do not hide an infinity, so a last step may be filled out only by lanes that are no
    // layer's.
    const int channels = sequel->conv.input.channels;
    const bool clean =
        channels * bytes % STEP_BYTES == 0 || leader->sequel_first + channels == leader->result.channels;
    return clean && tiling->staged && tiling->kind != HONE_TILING_ROWS && layout->channel_tiles == 1 &&
           swizzled && first_byte % STEP_BYTES == 0 &&
           first_byte + out->steps * STEP_BYTES <= tiling->channels * bytes &&
           hone_hopper_shape_products(&own, out);
}

static int64_t weight_bytes(const hone_step *step) {
    const hone_conv *conv = &step->conv;
    return (int64_t)conv->window.kernel[0] * conv->window.kernel[1] * conv->input.channels *
           step->result.channels * (int64_t)hone_type_size(conv->input.buffer->type);
}

static bool is_on_tensor_cores(const hone_step *step) {
    const hone_type type = step->conv.input.buffer->type;
    return type != HONE_F32 && type != HONE_E4M3 && hone_hopper_can_gather(step);
}

// The smallest tiling that could serve. The walk through the tilings always comes to it.
static bool has_tiling(const hone_step *leader) {
    const int bytes = (int)hone_type_size(leader->sequel->conv.input.buffer->type);
    const hone_cuda_device smallest = {.sm_count = 1};
    const hone_tiling tiling = {
        .kind = hone_conv_is_pointwise(leader) ? HONE_TILING_FLAT : HONE_TILING_IM2COL,
        .pixels = 64,
        .channels = (int)hone_round_up(leader->result.channels, STEP_BYTES / bytes),
        .groups = 1,
        .chunk = 64,
        .blocks = 1,
        .split = 1,
        .staged = 1,
    };
    hone_hopper_layout layout;
    return hone_hopper_can_stage(&leader->result) && hone_hopper_lay_out(&smallest, leader, &tiling, &layout);
}

const char *hone_hopper_why_no_sequel(const hone_step *leader) {
    const hone_step *sequel = leader->sequel;
    if (!is_on_tensor_cores(leader) || !is_on_tensor_cores(sequel))
        return "only 16-bit floats and 8-bit integers are passed on within a kernel";
    if (leader->result.channels > MOST_CHANNELS || sequel->result.channels > MOST_CHANNELS)
        return "one tile cannot hold all the channels";
    if (weight_bytes(sequel) > MOST_SEQUEL_BYTES || weight_bytes(leader) + weight_bytes(sequel) > MOST_BYTES)
        return "they have too many weights for each block to load them all";
    return has_tiling(leader) ? NULL : "the first result cannot be staged as the second needs it";
}
