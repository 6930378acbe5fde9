#include <common.hpp>
#include <hostdev/dev_msgs.h>

int matmul() { return mailbox_size + tile_height; }
