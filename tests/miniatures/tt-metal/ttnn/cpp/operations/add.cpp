#include <common.hpp>
#include <hostdev/dev_msgs.h>

int add() { return mailbox_size + tile_height; }
