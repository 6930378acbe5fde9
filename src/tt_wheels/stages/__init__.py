"""The steps from a source to a tested wheel. None imports another."""
