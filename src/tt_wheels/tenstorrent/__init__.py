"""All that knows Tenstorrent: cards, SFPI, the mock, the rehearsal and serving."""
