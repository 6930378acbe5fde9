"""Run real kernels on ttsim, Tenstorrent's simulator. It is not a card."""
