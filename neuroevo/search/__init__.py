"""Search spaces, the generation loop and its Optuna store."""
