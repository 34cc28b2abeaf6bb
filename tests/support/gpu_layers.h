// Convolutions of awkward size, for the tests that force tilings on them.
#ifndef TEST_SUPPORT_GPU_LAYERS_H
#define TEST_SUPPORT_GPU_LAYERS_H

// The weights' name says whether they are 2:4 and whether they are codes.
#define LAYER(name, from, weights, outputs, attributes)                                                      \
    "const %" name " f32[" outputs "," weights "] @0\n"                                                      \
    "const %b f32[" outputs "] @0\n"                                                                         \
    "%c = Conv(" from ", %" name ", %b) " attributes "\n"
#define NAMED(name, input, weights, outputs, attributes)                                                     \
    "input %x f32[" input "]\n" LAYER(name, "%x", weights, outputs, attributes)
#define CONV(input, weights, outputs, attributes) NAMED("w", input, weights, outputs, attributes)
#define SILU "%y = Silu(%c)\noutput %y\n"
#define RESIDUAL "%s = Add(%c, %x)\n%y = Relu(%s)\noutput %y\n"

// More tiles than an H100 has blocks, so that blocks loop and rings wrap.
#define MANY_1X1 CONV("3,40,97,101", "40,1,1", "24", "") SILU
#define MANY_3X3 CONV("2,8,99,107", "8,3,3", "8", "pads=[1,1,1,1]") RESIDUAL
#define MANY_DEEP CONV("1,136,61,47", "136,3,3", "40", "pads=[1,1,1,1]") SILU

#define DEEP_1X1 CONV("2,600,7,9", "600,1,1", "88", "") SILU
#define RESIDUAL_1X1 CONV("2,203,9,13", "203,1,1", "203", "") RESIDUAL
#define TAIL_3X3 CONV("2,83,19,21", "83,3,3", "57", "pads=[1,1,1,1]") SILU
#define RESIDUAL_3X3 CONV("1,139,11,13", "139,3,3", "139", "pads=[1,1,1,1]") RESIDUAL
#define DEEP_3X3 CONV("2,328,7,7", "328,3,3", "72", "pads=[1,1,1,1]") SILU
#define STRIDED CONV("2,40,27,33", "40,3,3", "72", "pads=[1,1,1,1] strides=[2,2]") SILU
#define STRIDED_1X1 CONV("2,72,13,15", "72,1,1", "40", "strides=[2,2]") SILU
#define LOPSIDED CONV("2,24,23,29", "24,4,5", "20", "pads=[0,3,2,1] strides=[1,2]") SILU
#define DILATED CONV("1,24,21,25", "24,3,3", "33", "pads=[3,2,3,2] dilations=[3,2]") SILU
#define STEM CONV("2,3,45,51", "3,7,7", "24", "pads=[3,3,3,3] strides=[2,2]") SILU
#define GROUPED CONV("1,108,13,11", "36,3,3", "150", "pads=[1,1,1,1] group=3") SILU

// The pad lanes would be NaN, which the reader's zero weights do not hide.
#define SPOILT(window)                                                                                       \
    CONV("1,16,9,9", "16,1,1", "13", "")                                                                     \
    "%a = Abs(%c)\n%r = Div(%c, %a)\n%m = Mul(%r, %c)\nconst %v f32[8,13," window "] @0\n"                   \
    "%y = Conv(%m, %v)\noutput %y\n"
#define PADDED_LOG SPOILT("1,2")

#define DYNAMIC                                                                                              \
    "symbol s0 \"batch\" 1..2..3\nsymbol s1 \"height\" 3..20..70\nsymbol s2 \"width\" 2..14..75\n" CONV(     \
        "s0,24,s1,s2", "24,3,3", "24", "pads=[1,1,1,1]") RESIDUAL

#define SOMETIMES_EMPTY                                                                                      \
    "symbol s0 \"batch\" 1..2..3\ninput %x f32[s0,8,5,6]\nconst %w f32[8,8,3,3] @0\n"                        \
    "%rest = Slice(%x, i64[1]{1}, i64[1]{9})\n%c = Conv(%rest, %w)\n" SILU

#endif
