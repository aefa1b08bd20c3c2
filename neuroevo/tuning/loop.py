"""A PID controller in closed loop with the whole model."""

from typing import NamedTuple

import numpy as np

from neuroevo.analysis.frequency import OperatingPoint
from neuroevo.arrays import Array
from neuroevo.model.model import Model
from neuroevo.tuning.design import FILTER, Pid

_LOAD = 0.1  # of the input's range


class LoopResponse(NamedTuple):
    """Each is (rows,). The set point steps at the start, and a load at the plant's input halfway."""

    set_point: Array
    output: Array
    input: Array


def closed_loop(model: Model, column: int, output: int, point: OperatingPoint, pid: Pid, rows: int) -> LoopResponse:
    """With the derivative on the measurement, and an input that stays in its range without winding up.

    `pid` is in rows. The set point steps by about as much as the load would move the output.
    """
    low, high = model.input_range[:, column]
    load = _LOAD * (high - low)
    # An integrator may balance at the edge of the range that it was logged in, and its model is linear.
    if point.integrates:
        low, high = min(low, point.u[column] - 3 * load), max(high, point.u[column] + 3 * load)
    size = load / abs(pid.kp) if point.integrates else load * abs(point.gain)
    stepper = model.stepper((point.u[None], model.output_scaling.offset[None]) if point.integrates else None)
    u = point.u.copy()
    start = measured = float(stepper.step(u)[output])
    set_point = np.where(np.arange(rows) < rows // 20, start, start + size)
    integral, derivative, memory = u[column], 0.0, pid.td / (pid.td + FILTER)
    outputs, inputs = np.empty(rows), np.empty(rows)
    for k in range(rows):
        before = measured
        if not point.step[0]:  # The reading of this row is there before the move, which cannot change it.
            measured = float(model.step(stepper.state, u)[1][output])
        error = set_point[k] - measured
        derivative = memory * derivative - pid.kp * FILTER * memory * (measured - (outputs[k - 1] if k else before))
        wanted = pid.kp * error + integral + derivative
        inputs[k], outputs[k] = np.clip(wanted, low, high), measured
        integral += pid.kp * error / pid.ti + (inputs[k] - wanted) / max(pid.ti, 1.0)
        u[column] = inputs[k] + np.sign(pid.kp) * load * (k >= rows // 2)
        measured = float(stepper.step(u)[output])
    return LoopResponse(set_point, outputs, inputs)
