#pragma once
#include "dev_sizes.h"

constexpr int mailbox_size = 16 * word_size;
