// Where things lie in conv_hopper.cu's shared memory. hopper_layout.c works out the same sizes on the host,
// and the two are checked against each other here.

// When a cluster splits the chunks, each warp's sums are gathered in one of its blocks.
constexpr int WARP_SUM_BYTES = HONE_REPEATS * SUMS * 32 * 4;
constexpr int GATHER_BYTES = WARPS / HONE_SPLIT * (HONE_SPLIT - 1) * WARP_SUM_BYTES;

constexpr int STAGING_AT = HONE_INPUT_SLOTS * INPUT_SLOT_BYTES;
constexpr int WEIGHTS_AT = STAGING_AT + TEAMS * HONE_STAGING_BYTES;
constexpr int SEQUEL_AT = WEIGHTS_AT + HONE_WEIGHT_SLOTS * WEIGHT_SLOT_BYTES; // its weights
constexpr int GATHER_AT = SEQUEL_AT + HONE_SEQUEL_BYTES;
constexpr int BARRIERS_AT = GATHER_AT + GATHER_BYTES;
constexpr int SLOTS = HONE_INPUT_SLOTS + HONE_WEIGHT_SLOTS;
constexpr int GATHER_BARRIER_AT = BARRIERS_AT + SLOTS * 16;
constexpr int SEQUEL_BARRIER_AT = GATHER_BARRIER_AT + 8;
constexpr int TURN_BARRIERS_AT = SEQUEL_BARRIER_AT + 8;
constexpr int RESIDUAL_BARRIERS_AT = TURN_BARRIERS_AT + TEAMS * 8;
static_assert(RESIDUAL_BARRIERS_AT + TEAMS * 8 == HONE_SHARED_BYTES,
              "the host lays out shared memory differently");

// Slots that a loader fills and the multiplying warps empty, in turn. Each thread keeps its own place.
template <int COUNT, int SLOT_BYTES, int DATA_AT, int FIRST_BARRIER> struct Ring {
    unsigned shared;
    unsigned slot = 0;
    unsigned parity = 0;

    DEVICE explicit Ring(unsigned base) : shared(base) {
    }
    DEVICE unsigned data() const {
        return shared + DATA_AT + slot * SLOT_BYTES;
    }
    DEVICE unsigned filled() const {
        return shared + BARRIERS_AT + (FIRST_BARRIER + slot) * 16;
    }
    DEVICE unsigned emptied() const {
        return filled() + 8;
    }
    DEVICE void next() {
        if (++slot == COUNT) {
            slot = 0;
            parity ^= 1;
        }
    }
    DEVICE void skip(unsigned slots) {
        parity ^= (slot + slots) / COUNT % 2;
        slot = (slot + slots) % COUNT;
    }
};

typedef Ring<HONE_INPUT_SLOTS, INPUT_SLOT_BYTES, 0, 0> InputRing;
typedef Ring<HONE_WEIGHT_SLOTS, WEIGHT_SLOT_BYTES, WEIGHTS_AT, HONE_INPUT_SLOTS> WeightRing;
