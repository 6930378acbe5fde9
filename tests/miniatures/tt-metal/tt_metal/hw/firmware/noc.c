#include "noc.h"

int noc_count() { return NOCS * RELEASE; }
