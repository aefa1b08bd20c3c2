"""Run a model one sample at a time, as a control loop does."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from neuroevo.arrays import Array
from neuroevo.errors import InputError
from neuroevo.model.columns import rows_of

if TYPE_CHECKING:
    from neuroevo.model.model import History, Model


class ModelStepper:
    """A model and its present state. Its steps give what `Model.simulate` gives, without the warnings."""

    def __init__(self, model: "Model", history: "History | None" = None) -> None:
        self.model = model
        self._no_disturbance = np.empty((0, len(model.outputs)))
        self.reset(history)
        # Load the compiled code now, so that the loop's first step does not wait for it.
        model.step(self.state, model.input_range[0])

    @property
    def state(self) -> Array:
        """A copy of the present state, from which `Model.step` can try other inputs."""
        return self.model.ensemble.plain(self._states)[0]

    def reset(self, history: "History | None" = None) -> None:
        """Start again after `history`, or without one at rest under the next input."""
        self._states = self.model.padded_start(history)[None]
        self._waiting = history is None or not len(history[0])

    def step(self, u: Any) -> Array:
        """The outputs (outputs,) for the next row of inputs: numbers in order, or a dict or Series."""
        model = self.model
        row = rows_of(u, model.inputs, "u", model.dropped)
        if len(row) != 1 or not math.isfinite(sum(row.tolist()[0])):
            raise InputError(f"u must hold one finite number for each of {list(model.inputs)}, and is {u!r}.")
        if self._waiting:
            self._states, self._waiting = model.padded_start(u0=row)[None], False
        return model.ensemble.step(self._states, row, self._no_disturbance)[0]

    def observe(self, y: Any) -> None:
        """Feed back the outputs measured at the last step, except where NaN, and update the estimate of the load."""
        model = self.model
        row = rows_of(y, model.outputs, "y")
        if len(row) != 1 or any(map(math.isinf, row.tolist()[0])):
            raise InputError(f"y must hold one number or NaN for each of {list(model.outputs)}, and is {y!r}.")
        model.ensemble.observe(model.load_rate, self._states[0], row[0])
        self._waiting = False
