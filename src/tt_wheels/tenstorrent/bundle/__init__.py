"""`tt-wheels bundle`: the inputs of a thin bundle for Tenstorrent's `tt-model`."""
