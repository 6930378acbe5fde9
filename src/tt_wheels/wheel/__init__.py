"""The wheel format and the ELF files inside it."""
