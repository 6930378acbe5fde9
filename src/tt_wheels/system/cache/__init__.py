"""The cache: its folders, the keys of its entries, and pruning."""
