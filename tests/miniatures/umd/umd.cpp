#include <hwloc.h>
#include <numa.h>

int umd_libraries() { return (hwloc_get_api_version() > 0) + (numa_available() >= -1); }
