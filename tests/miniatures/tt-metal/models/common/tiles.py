TILE = 32


def whole_tiles(count):
    return -(-count // TILE) * TILE
