// What only a GPU's plans join or split: squeeze-and-excite, pools, shortcuts, sequels, and the sums of group
// norms.
#include "plan/planning.h"

static const hone_plan_options like_hopper = {.target = {.narrowest = HONE_F16,
                                                         .lanes = 1,
                                                         .gates = true,
                                                         .pyramids = true,
                                                         .split_norms = true,
                                                         .pools_sums = true,
                                                         .joins_shortcuts = true},
                                              .precision = HONE_PRECISION_FP16};

static const char *why_no_sequel(const hone_step *step) {
    return step->result.channels > 64 ? "it is too wide" : NULL;
}

static const hone_plan_options with_sequels = {
    .target = {.narrowest = HONE_F16, .lanes = 1, .why_no_sequel = why_no_sequel},
    .precision = HONE_PRECISION_FP16};

static const hone_plan_options writing_all = {
    .target = {.narrowest = HONE_F16, .lanes = 1, .why_no_sequel = why_no_sequel},
    .precision = HONE_PRECISION_FP16,
    .writes_all = true};

// clang-format off
#define GATE(dims, squeeze, excite, attributes) \
    INPUT("x", dims) "%g = GlobalAveragePool(%x)\n" CONV_WITH("a", "g", squeeze ",1,1", attributes) \
    "%r = Relu(%a)\n" CONV1("b", "r", excite) "%s = Sigmoid(%b)\n%m = Mul(%s, %x)\n"
#define SMALL_GATE GATE("1,16,9,9", "4,16", "16,4", "")
#define WIDE(name, input, side, reach) \
    "%" name " = MaxPool(%" input ") kernel_shape=[" side "," side "] pads=[" reach "," reach "," reach "," reach "]\n"
#define X INPUT("x", "1,16,9,9")
#define NORM(dims) INPUT("x", dims) "const %g f32[16] @0\n%n = GroupNorm(%x, %g, %g) groups=4\n" OUTPUT("n")
#define HALVED(name, input) "%" name " = MaxPool(%" input ") kernel_shape=[3,3] strides=[2,2] pads=[1,1,1,1]\n"
#define THEN_POOL(activation) X CONV3("a", "x", "16,16") "%r = " activation "\n" HALVED("p", "r") OUTPUT("p")
#define SHORTCUT(channels, attributes) \
    X CONV3("a", "x", "16,16") CONV_WITH("b", "a", channels ",16,1,1", attributes) \
    CONV_WITH("c", "x", channels ",16,1,1", attributes) "%s = Add(%b, %c)\n%r = Relu(%s)\n" OUTPUT("r")

static const plan_case cases[] = {
    {"a gate takes an epilogue", &like_hopper,
     SMALL_GATE "%t = Add(%m, %x)\n" POOL("y", "t") OUTPUT("y"),
     4, "gate 'm' hidden=4 x[0:16] +Add x[0:16] -> t[0:16]\n", {"m", "gate", "one kernel with 'a', 'b'"}},

    {"a target without gates", &like_a_gpu, SMALL_GATE OUTPUT("m"),
     4, "conv 'b' 1x1 r[0:8] +Sigmoid -> s[0:16]\n", {0}},

    {"a value inside is needed elsewhere", &like_hopper, SMALL_GATE OUTPUT("m") OUTPUT("s"),
     5, "conv 'b' 1x1 r[0:8] +Sigmoid -> s[0:16]\n", {0}},

    {"one factor for all channels", &like_hopper, GATE("1,16,9,9", "4,16", "1,4", "") OUTPUT("m"),
     4, "conv 'b' 1x1 r[0:8] +Sigmoid -> s[0:8]\n", {0}},

    {"a layer that reads only padding", &like_hopper,
     GATE("1,16,9,9", "4,16", "16,4", "pads=[1,1,0,0] strides=[2,2]") OUTPUT("m"),
     4, "conv 'b' 1x1 r[0:8] +Sigmoid -> s[0:16]\n", {0}},

    {"one large image", &like_hopper, GATE("1,16,200,200", "4,16", "16,4", "") OUTPUT("m"),
     4, "", {"m", "gate", "too large for one cluster"}},

    {"many large images", &like_hopper, GATE("8,16,200,200", "4,16", "16,4", "") OUTPUT("m"),
     3, "gate 'm' hidden=4 x[0:16] -> m[0:16]\n", {0}},

    {"many small images", &like_hopper, GATE("64,64,2,2", "16,64", "64,16", "") OUTPUT("m"),
     4, "", {"m", "gate", "load the weights again"}},

    {"too many weights", &like_hopper, GATE("1,2048,7,7", "256,2048", "2048,256", "") OUTPUT("m"),
     4, "", {"m", "gate", "do not fit"}},

    {"pools one after another", &like_hopper,
     X WIDE("a", "x", "5", "2") WIDE("b", "a", "5", "2") WIDE("c", "b", "5", "2")
     "%j = Concat(%x, %a, %b, %c) axis=1\n" CONV1("y", "j", "8,64") OUTPUT("y"),
     4, "max 'a' 13x13 parts=3 j[0:16] -> j[16:64]\n", {"c", "sibling", "merged with 'a'"}},

    {"pools side by side", &like_hopper,
     X WIDE("a", "x", "9", "4") WIDE("b", "x", "5", "2") "%j = Concat(%b, %a) axis=1\n"
     CONV1("y", "j", "8,32") OUTPUT("y"),
     4, "max 'a' 9x9 parts=2 x[0:16] -> j[0:32]\n", {0}},

    {"reaches that add up to too much", &like_hopper,
     X WIDE("a", "x", "13", "6") WIDE("b", "a", "7", "3") OUTPUT("b"),
     4, "max 'b' 7x7 a[0:16] -> b[0:16]\n", {0}},

    {"a pool with an epilogue stays apart", &like_hopper,
     X WIDE("a", "x", "5", "2") "%s = Sigmoid(%a)\n" WIDE("b", "s", "5", "2") OUTPUT("b"),
     4, "max 'b' 5x5 s[0:16] -> b[0:16]\n", {0}},

    {"a convolution takes its pool", &like_hopper, THEN_POOL("Relu(%a)"),
     3, "conv 'a' 3x3 x[0:16] +Relu +MaxPool -> p[0:16]\n", {"p", "pool", "fused into 'a'"}},

    {"a target that cannot pool sums", &like_a_gpu, THEN_POOL("Relu(%a)"),
     4, "max 'p' 3x3 stride=2x2 r[0:16] -> p[0:16]\n", {0}},

    {"an activation that falls", &like_hopper, THEN_POOL("Silu(%a)"),
     4, "", {"p", "pool", "cannot wait"}},

    {"a slope below zero", &like_hopper, THEN_POOL("LeakyRelu(%a) alpha=-0.5"),
     4, "", {"p", "pool", "cannot wait"}},

    {"the pool's input is an output", &like_hopper, THEN_POOL("Relu(%a)") OUTPUT("r"),
     5, "", {"p", "pool", "needed elsewhere"}},

    {"a pool of some channels", &like_hopper,
     X CONV3("a", "x", "16,16") SLICE("h", "a", "8", "16") HALVED("p", "h") OUTPUT("p"),
     4, "", {"p", "pool", "a view"}},

    {"a pool after a product", &like_hopper, X CONV1("a", "x", "16,16") CONV1("b", "a", "64,16") HALVED("p", "b") OUTPUT("p"),
     5, "", {"p", "pool", "a small window"}},

    {"a pool after a pool", &like_hopper,
     INPUT("x", "1,16,40,40") CONV3("a", "x", "16,16") HALVED("p", "a") HALVED("q", "p") OUTPUT("q"),
     4, "conv 'a' 3x3 x[0:16] +MaxPool -> p[0:16]\nmax 'q' 3x3 stride=2x2 p[0:16] -> q[0:16]\n", {0}},

    {"a projected shortcut", &like_hopper, SHORTCUT("64", ""),
     4, "conv 'b' 1x1 a~with-shortcut[0:32] +Relu -> r[0:64]\n", {"b", "shortcut", "also computes 'c' and 's'"}},

    {"a shortcut with a stride", &like_hopper, SHORTCUT("64", "strides=[2,2]"), 5, "", {0}},
    {"a shortcut that would make an image too large", &like_hopper,
     INPUT("x", "64,64,512,512") POOL("a", "x") CONV1("b", "a", "64,64") CONV1("c", "x", "64,64") "%s = Add(%b, %c)\n" OUTPUT("s"),
     5, "", {0}},

    {"a shortcut whose weights alone are 2:4", &like_hopper,
     X CONV3("a", "x", "16,16") CONV1("b", "a", "64,16") CONV1("sparse", "x", "64,16") "%s = Add(%b, %sparse)\n" OUTPUT("s"),
     5, "", {0}},

    {"a shortcut that is an output", &like_hopper, SHORTCUT("64", "") OUTPUT("c"), 6, "", {0}},

    {"a sequel", &with_sequels, X CONV3("a", "x", "32,16") "%r = Relu(%a)\n" CONV1("b", "r", "8,32") "%s = Silu(%b)\n" OUTPUT("s"),
     3, "conv 'a' 3x3 x[0:16] +Relu -> then 'b' r[0:32] +Silu -> s[0:8]\n", {"b", "sequel", "fused into 'a'"}},

    {"a sequel's input has other readers", &with_sequels,
     X CONV3("a", "x", "32,16") CONV1("b", "a", "8,32") OUTPUT("b") OUTPUT("a"),
     4, "conv 'a' 3x3 x[0:16] -> a[0:32] then 'b' a[0:32] -> b[0:8]\n", {0}},

    {"a sequel's input is to be looked at", &writing_all, X CONV3("a", "x", "32,16") CONV1("b", "a", "8,32") OUTPUT("b"),
     3, "conv 'a' 3x3 x[0:16] -> a[0:32] then 'b' a[0:32] -> b[0:8]\n", {0}},

    {"the target refuses a sequel", &with_sequels, X CONV3("a", "x", "72,16") CONV1("b", "a", "8,72") OUTPUT("b"),
     4, "", {"b", "sequel", "not fused into 'a': it is too wide"}},

    {"the wider of two pairs", &with_sequels,
     X CONV3("a", "x", "16,16") CONV1("b", "a", "64,16") CONV1("c", "b", "8,64") OUTPUT("c"),
     4, "conv 'b' 1x1 a[0:16] -> then 'c' b[0:64] -> c[0:8]\n", {"b", "sequel", "another pair"}},

    {"a product with a residual is no sequel", &with_sequels,
     X CONV3("a", "x", "16,16") CONV1("b", "a", "16,16") "%s = Add(%b, %x)\n" POOL("p", "s") OUTPUT("p"),
     5, "conv 'b' 1x1 a[0:16] +Add x[0:16] -> s[0:16]\n", {0}},

    {"a product over two results is no sequel", &with_sequels,
     X CONV3("a", "x", "16,16") "%j = Concat(%a, %x) axis=1\n" CONV1("b", "j", "8,32") OUTPUT("b"),
     4, "conv 'b' 1x1 j[0:32] -> b[0:8]\n", {0}},

    {"a norm over one large image", &like_hopper, NORM("1,16,64,64"),
     4, "sums 'n~sums' groups=4 x[0:16] -> n~sums\nnorm 'n' groups=4 x[0:16] -> n[0:16]\n",
     {"n", "norm", "a kernel of their own"}},

    {"a norm over a small one", &like_hopper, NORM("1,16,16,16"), 3, "", {0}},
    {"a norm over many", &like_hopper, NORM("128,16,64,64"), 3, "", {0}},
};
// clang-format on

int main(void) {
    struct CMUnitTest tests[HONE_COUNT(cases)];
    list_plan_cases(tests, cases, HONE_COUNT(cases));
    return cmocka_run_group_tests(tests, NULL, NULL);
}
