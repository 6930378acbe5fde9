#define OMPI_SKIP_MPICXX
#include <mpi.h>

int umd_libraries();
int tracy_zones();

const char* blank_kernel() { return "tt_metal/kernels/blank.cpp"; }

int linked_libraries() {
    int version = 0, subversion = 0;
    MPI_Get_version(&version, &subversion);
    return (version > 0) + umd_libraries() + tracy_zones();
}
