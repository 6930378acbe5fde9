"""From the recipes and the user's choices to a delivered wheelhouse."""
