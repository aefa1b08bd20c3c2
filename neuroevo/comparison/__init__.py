"""Run a grid of methods on a grid of datasets, and judge the differences."""
