int tracy_zones() { return 1; }
