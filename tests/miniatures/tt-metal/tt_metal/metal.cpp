#ifdef WITH_MPI
#define OMPI_SKIP_MPICXX
#include <mpi.h>
#endif

int umd_libraries();
int tracy_zones();

const char* blank_kernel() { return "tt_metal/kernels/blank.cpp"; }
// As upstream's libraries do, it names a kernel that setup.py forgets, and one that no longer exists.
const char* router_kernel() { return "tt_metal/fabric/kernels/router.cpp"; }
const char* dead_kernel() { return "tt_metal/kernels/dead.cpp"; }

int linked_libraries() {
    int has_mpi = 0;
#ifdef WITH_MPI
    has_mpi = MPI_Init(nullptr, nullptr) == MPI_SUCCESS && MPI_Finalize() == MPI_SUCCESS;
#endif
    return has_mpi + umd_libraries() + tracy_zones();
}
