"""ELF files, and the manylinux policies that they must meet."""
