"""The hooks that a plugin can implement.

Each returns a dict from a name to an object, or to a "module:attribute" string that is imported on first use.
"""

import pluggy

hookspec = pluggy.HookspecMarker("neuroevo")


@hookspec
def neuroevo_families() -> dict[str, object]:
    """Subclasses of `neuroevo.Family`: kinds of model."""
    raise NotImplementedError


@hookspec
def neuroevo_optimizers() -> dict[str, object]:
    """Classes that follow `neuroevo.Optimizer`, or Optuna sampler classes that take `seed=`."""
    raise NotImplementedError


@hookspec
def neuroevo_selectors() -> dict[str, object]:
    """Functions from a `neuroevo.SelectorContext` to a `neuroevo.Selection`."""
    raise NotImplementedError


@hookspec
def neuroevo_datasets() -> dict[str, object]:
    """Functions without arguments that return a `neuroevo.Dataset`."""
    raise NotImplementedError


@hookspec
def neuroevo_exporters() -> dict[str, object]:
    """Functions from a `neuroevo.Model` and a name to files: a dict from each file's name to its text or bytes."""
    raise NotImplementedError


@hookspec
def neuroevo_readers() -> dict[str, object]:
    """Functions from a path and its first bytes to `neuroevo.Table`s or `neuroevo.Sheet`s, or None if not theirs."""
    raise NotImplementedError
