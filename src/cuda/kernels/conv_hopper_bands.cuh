// Which pixels each of conv_hopper.cu's tiles has when its sums are pooled. The images are cut into bands of
// rows, and each team takes a run of neighbouring strips, from left to right and on through the bands. Where
// windows overlap, it first computes the strip before its run, and stores nothing of that.
//
// Generated: the pool's window and padding, and HONE_POOL_SHIFT. The grid is a multiple of CHANNEL_TILES.

constexpr int POOLED_ROWS = (HONE_TILE_HEIGHT + 2 - HONE_POOL_Y) / 2;
constexpr int POOLED_COLUMNS = 4;
constexpr int LEAD = HONE_POOL_X - 2; // tiles before a run

DEVICE int strips_across(const Arguments &arguments) {
    return (HONE_WIDTH + HONE_POOL_SHIFT + POOLED_COLUMNS - 1) / POOLED_COLUMNS;
}

DEVICE int bands_down(const Arguments &arguments) {
    return (HONE_HEIGHT + POOLED_ROWS - 1) / POOLED_ROWS;
}

DEVICE int place_count(const Arguments &arguments) {
    return HONE_BATCH * bands_down(arguments) * strips_across(arguments);
}

// HONE_POOL_BLOCKS is the grid's size, which as a literal saves divisions.
DEVICE int run_length(const Arguments &arguments) {
    const unsigned teams = HONE_POOL_BLOCKS / CHANNEL_TILES * TEAMS;
    return (place_count(arguments) + teams - 1) / teams;
}

DEVICE int tile_count(const Arguments &arguments) {
    return HONE_POOL_BLOCKS * TEAMS * (LEAD + run_length(arguments));
}

struct Tile {
    int channel_tile;
    int first_pixel = 0;
    Position corner; // among the sums
    Position pooled; // of the window that ends in its first two columns
    bool stores;

    DEVICE Tile(const Arguments &arguments, unsigned number) : channel_tile(channel_tile_of(number)) {
        const unsigned turn = number / HONE_POOL_BLOCKS;
        const int team = blockIdx.x / CHANNEL_TILES * TEAMS + turn % TEAMS;
        const int along = (int)(turn / TEAMS) - LEAD;
        const int wanted = team * run_length(arguments) + along;
        stores = along >= 0 && wanted < place_count(arguments);

        const unsigned place = min(max(wanted, 0), place_count(arguments) - 1);
        const unsigned band = place / strips_across(arguments);
        pooled.image = band / bands_down(arguments);
        pooled.y = band % bands_down(arguments) * POOLED_ROWS;
        pooled.x = (int)(place % strips_across(arguments)) * POOLED_COLUMNS - HONE_POOL_SHIFT;
        corner = {pooled.image, pooled.y * 2 - HONE_POOL_PAD_Y, pooled.x * 2 - HONE_POOL_PAD_X + LEAD};
    }

    DEVICE Position position(const Arguments &, unsigned index) const {
        return {corner.image, corner.y + (int)index / 8, corner.x + (int)index % 8};
    }
};
