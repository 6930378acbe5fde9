"""The wheel format: archive, metadata, tags, and the libraries inside a wheel."""
