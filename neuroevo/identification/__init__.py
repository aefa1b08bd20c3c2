"""Recipes, the two stages and their results."""
