#include "../routes.hpp"

void kernel_main() {}
