#ifndef COMMON_HPP
#define COMMON_HPP
constexpr int tile_height = WIDE_TILES ? 64 : 32;
#endif
