#include <common.hpp>
#include <hostdev/dev_msgs.h>

int softmax() { return mailbox_size + tile_height; }
