constexpr int tile_width = 32;
