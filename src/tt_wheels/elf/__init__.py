"""Read and strip ELF files, and judge them by the manylinux policies."""
