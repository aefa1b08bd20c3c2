"""Other Python packages for system identification, each tuned on the free-run validation error.

A peer is a module with:
- `SEARCHES`: the parameters of a first trial, by the name of each family of models that gets a search of its own;
- `fit(trial, family, rows, tuned)`: a simulator trained on `rows`. `tuned` is None during the search, and in the
  refit it is the simulator that the same trial gave.
"""

PEERS = {
    "reservoirpy": ("reservoir", "reservoirpy"),
    "jax-sysid": ("gradient", "jax-sysid"),
    "sysidentpy": ("narx", "sysidentpy"),
    "sippy": ("subspace", "sippy_unipi"),
}
"""Each peer's module here, and its distribution."""
