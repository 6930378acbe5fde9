#include <common.hpp>
#include <hostdev/dev_msgs.h>

int concat() { return mailbox_size + tile_height; }
