"""Fit members to the estimation rows, and score them on rows left out."""
