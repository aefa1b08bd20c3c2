"""Measures, diagnostics, plots and reports."""
