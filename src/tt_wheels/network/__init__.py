"""Package indexes, downloads and git hosts, reached with the user's settings."""
