"""Records, their splits and scaling, and reading them from files."""
