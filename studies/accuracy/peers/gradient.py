"""jax-sysid: a linear state-space model, or one with small residual networks, trained on the free-run error."""

import functools
import os
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax_sysid.models import LinearModel, Model
from optuna.trial import BaseTrial

from neuroevo.arrays import Array
from studies.accuracy.peers.tuning import Rows

# XLA reads this when it first runs something.
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
jax.config.update("jax_enable_x64", True)

SEARCHES = {
    "linear": {"states": 6, "decay": 1e-4},
    "residual": {"states": 4, "decay": 1e-4, "hidden": 8, "activation": "swish"},
}
# Rows times gradients of one fit, which bounds its time on a long record.
_SEARCH_WORK, _REFIT_WORK = 10_000_000, 50_000_000
_LONGEST = 25_000  # Somewhere past 40,000 rows a gradient gets 100 times slower, so a long record goes in as several.


@dataclass(frozen=True)
class Fitted:
    model: Model
    first_inputs: Array
    """Those of the rows that the model's own initial state belongs to."""

    def __call__(self, u: Array, y_past: Array) -> Array:
        start, past = np.atleast_2d(self.model.x0)[0], len(y_past)
        if not np.array_equal(u[: len(self.first_inputs)], self.first_inputs):
            start = self.model.learn_x0(u[:past], y_past, RTS_epochs=3, verbosity=False, LBFGS_refinement=True)
        return np.asarray(self.model.predict(start, u)[0][past:])


def _residual(activation: str, part: slice, x: Any, u: Any, params: list[Any]) -> Any:
    """The next state or the output, by `part` of the weights. jax-sysid passes `u` and `params` by name."""
    linear, offset, inner, bias, outer = params[part]
    z = jnp.concatenate([x, u])
    return linear @ z + offset + outer @ getattr(jax.nn, activation)(inner @ z + bias)


def _first_weights(states: int, inputs: int, outputs: int, hidden: int, rng: np.random.Generator) -> list[Array]:
    """A stable and nearly linear model."""
    weights = []
    for size in (states, outputs):
        weights += [rng.normal(0, 0.1, (size, states + inputs)), np.zeros(size)]
        weights += [rng.normal(0, 0.3, shape) for shape in ((hidden, states + inputs), hidden)]
        weights += [rng.normal(0, 0.02, (size, hidden))]
    weights[0][:, :states] = 0.5 * np.eye(states)
    return weights


def fit(trial: BaseTrial, family: str, rows: Rows, tuned: Fitted | None) -> Fitted:
    """A refit goes on from the tuned weights, since a fresh start may end in a worse minimum."""
    states, inputs, outputs = trial.suggest_int("states", 2, 12, log=True), rows.u.shape[1], rows.y.shape[1]
    if family == "linear":
        model = LinearModel(states, outputs, inputs, feedthrough=True, seed=trial.number)
    else:
        activation = trial.suggest_categorical("activation", ["swish", "tanh"])
        advance, output = (functools.partial(_residual, activation, part) for part in (slice(5), slice(5, 10)))
        model = Model(states, outputs, inputs, state_fcn=advance, output_fcn=output)
        hidden = trial.suggest_int("hidden", 3, 16, log=True)
        model.init(_first_weights(states, inputs, outputs, hidden, np.random.default_rng(trial.number)))
    parts = -(-len(rows.u) // _LONGEST)
    if tuned:
        model.init(tuned.model.params, tuned.model.x0 if parts == 1 else None)
    decay = trial.suggest_float("decay", 1e-7, 3e-2, log=True)
    # Initial states are trained too, so no row is spent on a warm-up. The parts' losses add up, and so must the decay.
    model.loss(rho_x0=decay, rho_th=decay * parts)
    gradients = min(2_000, (_REFIT_WORK if tuned else _SEARCH_WORK) // len(rows.u))
    adam = 0 if tuned else gradients // 4
    model.optimization(adam_eta=0.01, adam_epochs=adam, lbfgs_epochs=gradients - adam, iprint=-1, memory=30)
    model.fit(np.array_split(rows.y, parts), np.array_split(rows.u, parts))
    return Fitted(model, rows.u[:100])
