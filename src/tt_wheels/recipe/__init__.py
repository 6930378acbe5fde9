"""Recipes: their model, their files, their patches, and the job that makes one wheel."""
