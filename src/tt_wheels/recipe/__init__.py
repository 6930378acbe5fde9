"""Recipes: their model, their files, and the plan that a command line makes of them."""
