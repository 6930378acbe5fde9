"""The checks for Tenstorrent's wheels: one pytest file for each level."""
