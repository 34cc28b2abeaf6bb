// The input of a kernel whose result has the same pixels and channels.
//
// Generated: HONE_INPUT, HONE_INPUT_PITCH and HONE_REAL_CHANNELS.
#include "result.cuh"

typedef Packed<Element, GROUP> Channels;

DEVICE Channels load_channels(const Arguments &arguments, int pixel, int channel) {
    return load_packed<GROUP>((const Element *)HONE_INPUT + pixel * HONE_INPUT_PITCH + channel);
}

DEVICE bool is_counted(int channel) {
    return HONE_REAL_CHANNELS == HONE_CHANNELS || channel < HONE_REAL_CHANNELS;
}
