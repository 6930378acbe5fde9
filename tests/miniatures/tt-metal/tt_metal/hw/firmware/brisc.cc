#include "hostdev/dev_msgs.h"

int main() { return mailbox_size; }
