extern "C" int numa_available();

int umd_libraries() { return 2 + (numa_available() >= -1); }
