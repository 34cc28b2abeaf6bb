// Which pixels each of conv_hopper.cu's tiles has. The two blocks of a pair take neighbouring places, so the
// last place may be past the end of the images.

DEVICE int patches_across(const Arguments &arguments) {
    return (HONE_WIDTH + HONE_TILE_WIDTH - 1) / HONE_TILE_WIDTH;
}

DEVICE int patches_down(const Arguments &arguments) {
    return (HONE_HEIGHT + HONE_TILE_HEIGHT - 1) / HONE_TILE_HEIGHT;
}

DEVICE int place_count(const Arguments &arguments) {
    const int places = HONE_PATCH ? HONE_BATCH * patches_down(arguments) * patches_across(arguments)
                                  : (pixel_count(arguments) + TILE_PIXELS - 1) / TILE_PIXELS;
    return (places + PAIR - 1) / PAIR * PAIR;
}

DEVICE int tile_count(const Arguments &arguments) {
    return place_count(arguments) * CHANNEL_TILES;
}

// Tiles that share their pixels are neighbours, so that they run together and find them in L2.
struct Tile {
    int channel_tile;
    int first_pixel;
    Position corner;

    DEVICE Tile(const Arguments &arguments, unsigned number) {
        const unsigned forward = number / PAIR / CHANNEL_TILES * PAIR + number % PAIR;
        const unsigned place = HONE_BACKWARD ? place_count(arguments) - 1 - forward : forward;
        channel_tile = channel_tile_of(number);
        if (HONE_PATCH) {
            const unsigned row = place / patches_across(arguments);
            corner.x = place % patches_across(arguments) * HONE_TILE_WIDTH;
            corner.y = row % patches_down(arguments) * HONE_TILE_HEIGHT;
            corner.image = row / patches_down(arguments);
            first_pixel = (corner.image * HONE_HEIGHT + corner.y) * HONE_WIDTH + corner.x;
        } else {
            first_pixel = place * TILE_PIXELS;
            corner = position_of(arguments, first_pixel);
        }
    }

    // The pixel that the operand's row `index` computes, or -1 if there is none.
    DEVICE int pixel(const Arguments &arguments, unsigned index) const {
        if (!HONE_PATCH)
            return first_pixel + (int)index < pixel_count(arguments) ? first_pixel + (int)index : -1;
        constexpr unsigned PITCH = HONE_PATCH_STRIP ? 8 : HONE_PATCH_WIDTH;
        const int y = index / PITCH;
        const int x = index % PITCH;
        const bool in_tile = HONE_PATCH_STRIP || (y < HONE_TILE_HEIGHT && x < HONE_TILE_WIDTH);
        const bool in_image = corner.y + y < HONE_HEIGHT && corner.x + x < HONE_WIDTH;
        const bool in_batch = !HONE_PAIRED || corner.image < HONE_BATCH;
        return in_tile && in_image && in_batch ? first_pixel + y * HONE_WIDTH + x : -1;
    }

    // Of any pixel at all for a row that computes none.
    DEVICE Position position(const Arguments &arguments, unsigned index) const {
        return position_of(arguments, max(pixel(arguments, index), 0));
    }
};
