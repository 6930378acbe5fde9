#include "api/tile.hpp"

void kernel_main() {}
