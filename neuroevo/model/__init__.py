"""The model: its members, bands, stepping, linearization and file."""
