// Every way of loading, operand order, ring and split of Hopper's convolution, on layers of awkward size.
#include "support/gpu_suite.h"

#include "support/gpu_layers.h"

// These take the weights' name and, where they end in codes, the grid and its step and zero point.
#define ROUNDED(value, grid, numbers) "%q = Quantize(" value ", " numbers ") grid=\"" grid "\"\n"
#define TO_I8 "%y = Silu(%c)\n" ROUNDED("%y", "i8", "f32[]{0.0093}") "output %q\n"
#define TO_U8 "%y = Silu(%c)\n" ROUNDED("%y", "u8", "f32[]{0.0081}, f32[]{43}") "output %q\n"
#define TO_FP8 "%y = Silu(%c)\n" ROUNDED("%y", "e4m3", "f32[]{0.0071}") "output %q\n"
#define WIDE(name, end) NAMED(name, "2,200,23,19", "200,1,1", "150", "") end
#define WINDOW(name, end) NAMED(name, "2,152,17,21", "152,3,3", "83", "pads=[1,1,1,1]") end
#define HALVING(name, end) NAMED(name, "2,72,27,21", "72,3,3", "72", "pads=[1,1,1,1] strides=[2,2]") end
#define LONG(name, end) NAMED(name, "5,72,83,79", "72,1,1", "40", "") end
#define LONG_WINDOW(name, end) NAMED(name, "3,16,75,83", "16,3,3", "24", "pads=[1,1,1,1]") end
#define CODED_RESIDUAL(name, grid, numbers)                                                                  \
    "input %x f32[2,80,15,19]\n%r = Quantize(%x, " numbers ") grid=\"" grid                                  \
    "\"\n" LAYER(name, "%r", "80,3,3", "80",                                                                 \
                 "pads=[1,1,1,1]") "%s = Add(%c, %r)\n" ROUNDED("%s", "i8", "f32[]{0.0173}") "output %q\n"
#define I8_RESIDUAL CODED_RESIDUAL("w_i8", "i8", "f32[]{0.0079}")
#define U8_RESIDUAL CODED_RESIDUAL("w_u8", "u8", "f32[]{0.0079}, f32[]{127}")
#define LONG_RESIDUAL CONV("5,72,83,79", "72,1,1", "72", "") RESIDUAL

#define DYNAMIC_THIN                                                                                         \
    "symbol s0 \"width\" 4..13..30\n" NAMED("w_u8", "2,11,9,s0", "11,2,4", "16", "pads=[1,2,0,1]") SILU

// One kernel with two stores, and a slope for each channel.
#define SIBLINGS                                                                                             \
    "input %x f32[2,40,13,17]\nconst %u f32[32,40,1,1] @0\nconst %v f32[24,40,1,1] @0\n"                     \
    "const %k f32[32,1,1] @0\nconst %l f32[24,1,1] @0\nconst %t f32[8,32,3,3] @0\nconst %w f32[8,32,1,1] "   \
    "@0\n"                                                                                                   \
    "%a0 = Conv(%x, %u)\n%a = PRelu(%a0, %k)\n%b0 = Conv(%x, %v)\n%b = PRelu(%b0, %l)\n"                     \
    "%d = Conv(%a, %t) pads=[1,1,1,1]\n%e = Concat(%d, %b) axis=1\n%y = Conv(%e, %w)\noutput %y\n"

// Pools that are taken of the sums, with runs of strips that cross bands and images.
#define POOLED(conv, activation, window)                                                                     \
    conv "%a = " activation "\n%y = MaxPool(%a) strides=[2,2] " window "\noutput %y\n"
#define OVERLAPPING "kernel_shape=[3,3] pads=[1,1,1,1]"
#define POOLED_STEM                                                                                          \
    POOLED(CONV("3,3,141,151", "3,7,7", "64", "pads=[3,3,3,3] strides=[2,2]"), "Relu(%c)", OVERLAPPING)
#define POOLED_WIDE                                                                                          \
    POOLED(CONV("2,72,21,27", "72,3,3", "139", "pads=[1,1,1,1]"), "LeakyRelu(%c)", "kernel_shape=[2,2]")
#define POOLED_CEIL                                                                                          \
    POOLED(CONV("2,24,40,50", "24,3,3", "40", ""), "Identity(%c)", "kernel_shape=[3,3] ceil_mode=1")
#define POOLED_SHAPES                                                                                        \
    "symbol s0 \"batch\" 1..2..3\nsymbol s1 \"height\" 2..20..70\nsymbol s2 \"width\" 3..14..75\n" POOLED(   \
        CONV("s0,8,s1,s2", "8,3,3", "24", "pads=[1,1,1,1]"), "LeakyRelu(%c)",                                \
        "kernel_shape=[2,3] pads=[1,0,1,1]")
#define POOLED_SPARSE                                                                                        \
    POOLED(NAMED("sparse", "2,32,29,35", "32,3,3", "64", "pads=[1,1,1,1]"), "Relu(%c)", OVERLAPPING)
#define POOLED_CODES(name)                                                                                   \
    NAMED(name, "2,3,69,75", "3,7,7", "56", "pads=[3,3,3,3] strides=[2,2]")                                  \
    "%a = Relu(%c)\n%k = Quantize(%a, f32[]{0.0081}) grid=\"u8\"\n%y = MaxPool(%k) "                         \
    "strides=[2,2] " OVERLAPPING "\n" ROUNDED("%y", "u8", "f32[]{0.0081}") "output %q\n"

// A convolution, and the 1x1 that its kernel goes on to.
#define THEN(name, weights, rest) "const %" name " f32[" weights ",1,1] @0\n%d = Conv(%a, %" name ")\n" rest
#define SEQUEL_LONG                                                                                          \
    CONV("3,24,75,83", "24,3,3", "40", "pads=[1,1,1,1]")                                                     \
    "%a = Silu(%c)\n" THEN("v", "72,40", "%y = Silu(%d)\noutput %y\n")
#define SEQUEL_RESIDUAL                                                                                      \
    CONV("5,120,83,79", "120,1,1", "120", "")                                                                \
    "%s = Add(%c, %x)\n%a = Relu(%s)\n" THEN("v", "19,120", "output %d, %a\n")
#define SEQUEL_OF_HALF                                                                                       \
    NAMED("sparse", "2,32,27,21", "32,3,3", "96", "pads=[1,1,1,1] strides=[2,2]")                            \
    "%a = Slice(%c, i64[1]{48}, i64[1]{96}, i64[1]{1})\n" THEN(                                              \
        "v", "24,48",                                                                                        \
        "%y = Resize(%d, _, f32[4]{1,1,2,2})\n%z = MaxPool(%y) kernel_shape=[1,2]\noutput %z, %c\n")
#define SEQUEL_SHAPES                                                                                        \
    "symbol s0 \"batch\" 1..2..3\nsymbol s1 \"width\" 1..14..75\n" CONV(                                     \
        "s0,16,19,s1", "16,3,3", "32", "pads=[1,1,1,1]") "%a = Relu(%c)\n" THEN("v", "136,32",               \
                                                                                "output %d\n")
#define SEQUEL_CODES(first, second, grid, numbers)                                                           \
    NAMED(first, "2,48,17,21", "48,3,3", "56", "pads=[1,1,1,1]")                                             \
    "%a = Quantize(%c, " numbers ") grid=\"" grid                                                            \
    "\"\n" THEN(second, "40,56", ROUNDED("%d", "i8", "f32[]{0.0093}") "output %q\n")
#define SEQUEL_I8 SEQUEL_CODES("w_u8", "v_i8", "i8", "f32[]{0.0131}")
#define SEQUEL_U8 SEQUEL_CODES("w", "v_u8", "u8", "f32[]{0.0131}, f32[]{119}")

// Other kernels give their threads more work only when there is plenty.
#define LARGE(name, input, rest)                                                                             \
    {                                                                                                        \
        name, "input %x f32[" input "]\n%r = MaxPool(%x) kernel_shape=[1,2]\n" rest "output %y\n", NULL,     \
            HONE_PRECISION_FP16                                                                              \
    }

// clang-format off
#define TILING(type, name, graph, kind, pixels, channels, weights_first, groups, across, chunk, blocks, split, more) \
    {name "/" #kind "-" #pixels "x" #channels "-w" #weights_first "g" #groups "c" #chunk "b" #blocks "s" #split \
         "-" #type more, \
     graph, \
     #kind " pixels=" #pixels " channels=" #channels " weights-first=" #weights_first " groups=" #groups \
         " across=" #across " chunk=" #chunk " blocks=" #blocks " split=" #split more, \
     HONE_PRECISION_##type}
#define CASE(type, graph, ...) TILING(type, #graph, graph, __VA_ARGS__, "")
#define WITH(more, graph, ...) TILING(FP16, #graph, graph, __VA_ARGS__, more)
#define TURNS " turns=1"
#define STAGED " staged=1"
#define PAIRED " paired=1"
#define SPARSE " sparse=1"
#define PLAIN(graph, pixels, channels) \
    {#graph "/plain-" #pixels "x" #channels, graph, "plain pixels=" #pixels " channels=" #channels, \
     HONE_PRECISION_FP16}
// clang-format on

const tiling_case tiling_cases[] = {
    CASE(FP16, MANY_1X1, flat, 64, 24, 0, 1, 0, 128, 1, 1),
    CASE(FP16, MANY_1X1, flat, 256, 8, 0, 1, 0, 32, 2, 1),
    CASE(FP16, MANY_1X1, flat, 56, 64, 1, 1, 0, 64, 3, 1),
    CASE(FP16, DEEP_1X1, flat, 128, 88, 0, 2, 0, 128, 2, 1),
    CASE(FP16, DEEP_1X1, flat, 64, 48, 0, 1, 0, 128, 1, 4),
    CASE(FP16, DEEP_1X1, flat, 32, 64, 1, 1, 0, 128, 1, 4),
    CASE(FP16, DEEP_1X1, flat, 192, 32, 0, 3, 0, 64, 1, 2),
    CASE(FP16, DEEP_1X1, flat, 64, 128, 1, 1, 0, 128, 2, 2),
    CASE(FP16, RESIDUAL_1X1, flat, 128, 208, 0, 2, 0, 128, 1, 1),
    CASE(FP16, RESIDUAL_1X1, flat, 128, 104, 0, 1, 0, 128, 2, 1),
    CASE(FP16, RESIDUAL_1X1, flat, 128, 256, 1, 2, 0, 128, 1, 1),
    CASE(FP16, RESIDUAL_1X1, flat, 80, 64, 1, 1, 0, 128, 2, 4),
    CASE(FP16, PADDED_LOG, flat, 32, 64, 1, 1, 0, 32, 1, 1),
    CASE(FP16, PADDED_LOG, flat, 64, 16, 0, 1, 0, 32, 1, 1),

    CASE(FP16, MANY_3X3, im2col, 64, 8, 0, 1, 0, 32, 1, 1),
    CASE(FP16, MANY_DEEP, im2col, 64, 8, 0, 1, 0, 128, 1, 1),
    CASE(FP16, TAIL_3X3, im2col, 128, 64, 0, 2, 0, 128, 2, 1),
    CASE(FP16, TAIL_3X3, im2col, 208, 64, 1, 1, 0, 64, 2, 1),
    CASE(FP16, DEEP_3X3, im2col, 64, 24, 0, 1, 0, 128, 2, 4),
    CASE(FP16, STRIDED, im2col, 256, 72, 0, 2, 0, 128, 1, 1),
    CASE(FP16, STRIDED_1X1, im2col, 64, 40, 0, 1, 0, 128, 2, 2),
    CASE(FP16, LOPSIDED, im2col, 128, 24, 0, 1, 0, 64, 2, 1),
    CASE(FP16, DILATED, im2col, 96, 64, 1, 1, 0, 64, 2, 1),
    CASE(FP16, STEM, im2col, 128, 24, 0, 2, 0, 32, 2, 1),
    CASE(FP16, GROUPED, im2col, 64, 56, 0, 1, 0, 128, 2, 1),
    CASE(FP16, DYNAMIC, im2col, 64, 24, 0, 1, 0, 64, 1, 1),

    CASE(FP16, MANY_3X3, strip, 64, 8, 0, 1, 0, 32, 1, 1),
    CASE(FP16, MANY_3X3, strip, 32, 64, 1, 1, 0, 32, 2, 1),
    CASE(FP16, MANY_DEEP, strip, 64, 8, 0, 1, 0, 128, 1, 1),
    CASE(FP16, MANY_DEEP, strip, 32, 64, 1, 1, 0, 128, 2, 1),
    CASE(FP16, TAIL_3X3, strip, 256, 64, 0, 2, 0, 128, 1, 1),
    CASE(FP16, TAIL_3X3, strip, 160, 64, 1, 1, 0, 64, 2, 1),
    CASE(FP16, RESIDUAL_3X3, strip, 128, 144, 0, 2, 0, 128, 1, 1),
    CASE(FP16, RESIDUAL_3X3, strip, 96, 192, 1, 3, 0, 128, 1, 1),
    CASE(FP16, RESIDUAL_3X3, strip, 128, 48, 0, 2, 0, 128, 1, 2),
    CASE(FP16, STRIDED, strip, 128, 72, 0, 2, 0, 64, 1, 1),
    CASE(FP16, STRIDED, strip, 64, 128, 1, 2, 0, 128, 1, 1),
    CASE(FP16, LOPSIDED, strip, 64, 24, 0, 1, 0, 64, 2, 1),
    CASE(FP16, DILATED, strip, 192, 40, 0, 3, 0, 64, 1, 1),
    CASE(FP16, STEM, strip, 256, 24, 0, 1, 0, 32, 2, 1),
    CASE(FP16, GROUPED, strip, 128, 64, 1, 1, 0, 128, 2, 1),
    CASE(FP16, DYNAMIC, strip, 64, 24, 0, 1, 0, 64, 1, 1),

    CASE(FP16, MANY_3X3, rows, 128, 8, 0, 1, 3, 32, 1, 1),
    CASE(FP16, TAIL_3X3, rows, 128, 32, 0, 2, 1, 128, 1, 1),
    CASE(FP16, TAIL_3X3, rows, 112, 64, 1, 1, 2, 128, 2, 1),
    CASE(FP16, DEEP_3X3, rows, 64, 16, 0, 1, 1, 128, 2, 4),
    CASE(FP16, DEEP_3X3, rows, 64, 128, 1, 2, 1, 64, 1, 4),
    CASE(FP16, RESIDUAL_3X3, rows, 192, 72, 0, 3, 1, 64, 1, 1),
    CASE(FP16, STRIDED, rows, 128, 40, 0, 2, 1, 128, 1, 1),
    CASE(FP16, DILATED, rows, 64, 40, 0, 1, 2, 64, 2, 1),
    CASE(FP16, DYNAMIC, rows, 64, 24, 0, 1, 1, 32, 2, 2),

    CASE(TF32, RESIDUAL_1X1, flat, 80, 128, 1, 1, 0, 128, 1, 2),
    CASE(TF32, STRIDED, im2col, 128, 72, 0, 2, 0, 128, 1, 1),
    CASE(TF32, TAIL_3X3, strip, 160, 64, 1, 1, 0, 64, 2, 1),
    CASE(TF32, RESIDUAL_3X3, rows, 128, 56, 0, 2, 1, 128, 1, 1),
    CASE(BF16, DEEP_1X1, flat, 64, 128, 1, 1, 0, 128, 2, 2),
    CASE(BF16, RESIDUAL_3X3, strip, 128, 48, 0, 2, 0, 128, 1, 1),
    CASE(FP16, SOMETIMES_EMPTY, im2col, 64, 8, 0, 1, 0, 32, 1, 1),

    WITH(STAGED, MANY_1X1, flat, 64, 24, 0, 1, 0, 128, 1, 1),
    WITH(STAGED, RESIDUAL_1X1, flat, 128, 208, 0, 2, 0, 128, 1, 1),
    WITH(STAGED, RESIDUAL_1X1, flat, 112, 256, 1, 2, 0, 128, 1, 1),
    WITH(STAGED, LONG_RESIDUAL, flat, 128, 32, 0, 1, 0, 128, 1, 1),
    WITH(STAGED, PADDED_LOG, flat, 32, 64, 1, 1, 0, 32, 1, 1),
    WITH(STAGED, PADDED_LOG, flat, 64, 16, 0, 1, 0, 32, 1, 1),
    WITH(STAGED, SIBLINGS, flat, 64, 64, 0, 1, 0, 128, 2, 1),
    WITH(STAGED, STRIDED, im2col, 128, 96, 0, 2, 0, 128, 1, 1),
    WITH(STAGED, RESIDUAL_3X3, strip, 96, 192, 1, 3, 0, 128, 1, 1),
    WITH(STAGED, RESIDUAL_3X3, rows, 128, 64, 0, 2, 1, 64, 1, 1),
    WITH(STAGED, TAIL_3X3, rows, 112, 64, 1, 1, 2, 128, 2, 1),
    WITH(STAGED, DYNAMIC, strip, 64, 24, 0, 1, 0, 64, 1, 1),
    WITH(TURNS, MANY_1X1, flat, 64, 8, 0, 3, 0, 32, 1, 1),
    WITH(TURNS, MANY_DEEP, im2col, 64, 8, 0, 2, 0, 128, 1, 1),
    WITH(TURNS STAGED, MANY_3X3, strip, 32, 64, 1, 2, 0, 32, 1, 1),
    WITH(TURNS STAGED, LONG_RESIDUAL, flat, 64, 64, 1, 3, 0, 64, 1, 1),
    WITH(PAIRED, TAIL_3X3, im2col, 64, 32, 0, 1, 0, 128, 2, 1),
    WITH(PAIRED, MANY_DEEP, strip, 64, 8, 0, 1, 0, 128, 1, 1),
    WITH(STAGED PAIRED, RESIDUAL_3X3, rows, 192, 72, 0, 3, 1, 64, 1, 1),
    WITH(TURNS STAGED PAIRED, LONG_RESIDUAL, flat, 64, 40, 0, 2, 0, 64, 1, 1),

    WITH(SPARSE, WIDE("sparse", SILU), flat, 72, 128, 1, 1, 0, 128, 2, 1),
    WITH(SPARSE, WINDOW("sparse", SILU), strip, 64, 64, 1, 1, 0, 64, 2, 2),
    WITH(SPARSE, HALVING("sparse", SILU), im2col, 128, 128, 1, 2, 0, 128, 1, 1),
    WITH(STAGED SPARSE, WINDOW("sparse", SILU), strip, 256, 128, 1, 2, 0, 128, 1, 1),
    WITH(STAGED SPARSE, HALVING("sparse", SILU), rows, 96, 64, 1, 1, 1, 64, 1, 1),
    WITH(TURNS STAGED SPARSE, LONG_WINDOW("sparse", SILU), strip, 32, 64, 1, 2, 0, 64, 1, 1),
    WITH(TURNS STAGED PAIRED SPARSE, LONG("sparse", SILU), flat, 48, 64, 1, 2, 0, 64, 1, 1),
    TILING(BF16, "sparse", WIDE("sparse", SILU), flat, 64, 64, 1, 1, 0, 128, 1, 1, STAGED SPARSE),

    WITH("", WIDE("w_i8", TO_I8), flat, 128, 80, 0, 2, 0, 128, 1, 1),
    WITH("", WIDE("w_i8", SILU), flat, 64, 128, 1, 1, 0, 64, 1, 2),
    WITH("", WINDOW("w_u8", TO_U8), strip, 64, 48, 0, 1, 0, 64, 2, 2),
    WITH("", WINDOW("w_e4m3", TO_FP8), rows, 96, 64, 1, 1, 1, 128, 1, 1),
    WITH("", I8_RESIDUAL, im2col, 64, 80, 0, 1, 0, 128, 1, 1),
    WITH(STAGED, WIDE("w", TO_I8), flat, 128, 160, 0, 2, 0, 128, 1, 1),
    WITH(STAGED, WIDE("w_i8", SILU), flat, 96, 128, 1, 2, 0, 128, 1, 1),
    WITH(STAGED, WIDE("w_e4m3", TO_FP8), flat, 128, 128, 0, 1, 0, 128, 2, 1),
    WITH(STAGED, WINDOW("w_i8", TO_I8), strip, 128, 128, 1, 1, 0, 128, 1, 1),
    WITH(STAGED, WINDOW("w_u8", TO_U8), rows, 96, 64, 1, 1, 1, 64, 1, 1),
    WITH(STAGED, HALVING("w_u8", TO_I8), im2col, 64, 48, 0, 1, 0, 64, 1, 1),
    WITH(STAGED, I8_RESIDUAL, strip, 64, 64, 1, 1, 0, 128, 1, 1),
    WITH(STAGED, U8_RESIDUAL, strip, 128, 32, 0, 2, 0, 32, 1, 1),
    WITH(TURNS STAGED, LONG_WINDOW("w_i8", TO_I8), strip, 64, 32, 0, 2, 0, 32, 1, 1),
    WITH(TURNS STAGED, LONG_WINDOW("w_i8", TO_I8), strip, 96, 64, 1, 2, 0, 16, 1, 1),
    WITH("", MANY_3X3, strip, 192, 8, 0, 1, 0, 16, 2, 1),
    WITH(STAGED, DYNAMIC_THIN, rows, 64, 16, 0, 1, 1, 16, 1, 1),
    WITH(SPARSE, WIDE("sparse_i8", TO_I8), flat, 64, 128, 1, 1, 0, 64, 1, 2),
    WITH(STAGED SPARSE, WINDOW("sparse_i8", TO_I8), strip, 160, 128, 1, 2, 0, 128, 1, 1),
    WITH(STAGED SPARSE, WINDOW("sparse_u8", SILU), im2col, 64, 64, 1, 1, 0, 128, 2, 1),
    WITH(STAGED PAIRED SPARSE, WIDE("sparse_e4m3", TO_FP8), flat, 80, 192, 1, 3, 0, 128, 1, 1),

    WITH(TURNS, POOLED_STEM, strip, 40, 64, 1, 2, 0, 32, 1, 1),
    WITH(TURNS, POOLED_STEM, strip, 168, 64, 1, 2, 0, 32, 1, 1),
    WITH("", POOLED_WIDE, strip, 48, 128, 1, 1, 0, 64, 2, 1),
    WITH("", POOLED_WIDE, strip, 64, 192, 1, 3, 0, 128, 1, 1),
    WITH("", POOLED_CEIL, strip, 32, 64, 1, 1, 0, 64, 1, 1),
    WITH(TURNS, POOLED_SHAPES, strip, 56, 64, 1, 2, 0, 16, 1, 1),
    WITH(SPARSE, POOLED_SPARSE, strip, 72, 64, 1, 1, 0, 64, 1, 1),
    TILING(BF16, "POOLED_CEIL", POOLED_CEIL, strip, 120, 64, 1, 1, 0, 64, 1, 1, ""),
    WITH(TURNS, POOLED_CODES("w_i8"), strip, 96, 64, 1, 2, 0, 16, 1, 1),
    WITH("", POOLED_CODES("w_u8"), strip, 48, 64, 1, 1, 0, 16, 1, 1),

    WITH(TURNS STAGED, SEQUEL_LONG, strip, 64, 48, 0, 3, 0, 64, 1, 1),
    WITH(TURNS STAGED, SEQUEL_LONG, strip, 48, 64, 1, 2, 0, 64, 1, 1),
    WITH(STAGED PAIRED, SEQUEL_LONG, im2col, 256, 64, 0, 2, 0, 64, 1, 1),
    WITH(TURNS STAGED, SEQUEL_RESIDUAL, flat, 64, 128, 0, 2, 0, 128, 1, 1),
    WITH(STAGED, SEQUEL_RESIDUAL, flat, 80, 128, 1, 2, 0, 128, 1, 1),
    WITH(STAGED, SEQUEL_OF_HALF, im2col, 64, 96, 0, 1, 0, 64, 2, 1),
    WITH(STAGED SPARSE, SEQUEL_OF_HALF, strip, 64, 128, 1, 1, 0, 64, 1, 1),
    TILING(BF16, "SEQUEL_SHAPES", SEQUEL_SHAPES, strip, 64, 32, 0, 1, 0, 32, 1, 1, STAGED),
    WITH(STAGED, SPOILT("1,1"), flat, 64, 16, 0, 1, 0, 32, 1, 1),
    WITH(STAGED, SEQUEL_I8, strip, 128, 64, 0, 2, 0, 64, 1, 1),
    WITH(STAGED, SEQUEL_U8, im2col, 96, 64, 1, 1, 0, 128, 1, 1),

    LARGE("large-resize", "1,19,61,62", "%y = Resize(%r, _, f32[4]{1,1,2,2}) mode=\"linear\"\n"),
    LARGE("large-decode", "1,105,52,53",
          "%s = Reshape(%r, i64[4]{1,3,35,2704})\n%t = Transpose(%s) perm=[0,1,3,2]\n%u = Reshape(%t, "
          "i64[3]{1,8112,35})\n%y = Sigmoid(%u)\n"),
    LARGE("large-pool", "2,136,59,54", "%y = MaxPool(%r) kernel_shape=[2,5] pads=[1,2,0,1]\n"),
    {"large-attention",
     "symbol s0 \"batch\" 1..17..17\ninput %x f32[s0,64,133,1]\n%y = PixelAttention(%x, %x, %x) heads=8 "
     "scale=0.5\noutput %y\n",
     NULL, HONE_PRECISION_FP16},
    LARGE("large-norm", "1,136,47,48",
          "const %g f32[136] @0\nconst %b f32[136] @0\n%y = ChannelNorm(%r, %g, %b)\n"),
    LARGE("large-mean", "3,21,59,54", "%y = GlobalAveragePool(%r)\n"),
    LARGE("large-depthwise", "2,136,45,39",
          "const %w f32[136,1,3,3] @0\n%y = Conv(%r, %w) pads=[1,1,1,1] group=136\n"),

    PLAIN(SOMETIMES_EMPTY, 32, 32),
    PLAIN(TAIL_3X3, 128, 64),
    PLAIN(RESIDUAL_3X3, 128, 128),
    PLAIN(STRIDED, 32, 128),
    PLAIN(GROUPED, 64, 32),
};

const int tiling_case_count = HONE_COUNT(tiling_cases);
