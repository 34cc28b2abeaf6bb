// What the two normalisations share. Statistics are always FP32.
//
// Generated: HONE_GAIN, HONE_BIAS and HONE_EPSILON.
#include "input.cuh"

struct Affine {
    Packed<float, GROUP> gain;
    Packed<float, GROUP> bias;

    DEVICE void load(const Arguments &arguments, int channel) {
        gain = load_packed<GROUP>((const float *)HONE_GAIN + channel);
        bias = load_packed<GROUP>((const float *)HONE_BIAS + channel);
    }
    DEVICE float apply(int i, float normal) const {
        return fmaf(normal, gain.get(i), bias.get(i));
    }
};
