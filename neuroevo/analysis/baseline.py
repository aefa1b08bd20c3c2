"""The linear baselines of all outputs as one model, which saves, exports and linearizes like any other."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neuroevo.analysis.arx import Arx
from neuroevo.analysis.metrics import root_mean_square
from neuroevo.data.dataset import Dataset
from neuroevo.data.scaling import Scaling
from neuroevo.estimation.dead_time import shift_register
from neuroevo.model.bands import residual_quantiles
from neuroevo.model.delay_line import Delays, undelayed
from neuroevo.model.member import Member
from neuroevo.model.model import Model

_OUTPUT, _CONSTANT, _FIRST_INPUT = range(3)  # The columns of an ARX model's signals.


def as_model(baselines: Sequence[Arx], data: Dataset, like: Model) -> Model:
    """With the names, the units and the input range of `like`, and bands from the run on the validation rows."""
    terms = [(column, lag) for arx in baselines for lag, column in arx.structure.terms().T.tolist()]
    taps = {(column - _FIRST_INPUT, lag) for column, lag in terms if column >= _FIRST_INPUT}
    delays = tuple(sorted(taps | set(undelayed(len(data.inputs)))))
    offsets, scales = np.array([arx.offset for arx in baselines]), np.array([arx.scale for arx in baselines])
    measured = np.vstack([data.records[segment.record].y[segment.rows] for segment in sorted(data.validation)])
    residuals = np.column_stack([arx.run(data, data.validation) for arx in baselines]) - measured
    return replace(
        like,
        members=(_member(baselines, delays),),
        shares=np.ones((1, len(baselines))),
        delays=delays,
        settle=max(lag for _, lag in terms),
        input_scaling=Scaling(offsets[0, _FIRST_INPUT:], scales[0, _FIRST_INPUT:]),
        output_scaling=Scaling(offsets[:, _OUTPUT], scales[:, _OUTPUT]),
        residual_scale=np.nan_to_num([root_mean_square(each[~np.isnan(each)]) for each in residuals.T]),
        residual_quantiles=residual_quantiles(residuals),
        usual_spread=np.zeros(len(baselines)),
        load_rate=np.zeros(len(baselines)),
        verdicts={},
    )


def _member(baselines: Sequence[Arx], delays: Delays) -> Member:
    """Its units are each output's past values, and the past inputs are the taps of the delay line."""
    orders = [arx.structure.output_order for arx in baselines]
    firsts, units, outputs = np.cumsum([0, *orders]), sum(orders), len(baselines)
    constant = units + len(delays)
    weights, readout = np.zeros((units, constant + 1 + outputs)), np.zeros((outputs, constant + 1))
    tap_at = {tap: units + position for position, tap in enumerate(delays)}
    for i, arx in enumerate(baselines):
        shift_register(weights, firsts[i], orders[i], constant + 1 + i, 1)
        for (lag, column), weight in zip(arx.structure.terms().T.tolist(), arx.weights, strict=True):
            if column == _OUTPUT:
                readout[i, firsts[i] + lag - 1] = weight
            elif column == _CONSTANT:
                readout[i, constant] = weight
            else:
                readout[i, tap_at[column - _FIRST_INPUT, lag]] = weight
    unbounded = np.outer([-np.inf, np.inf], np.ones(outputs))
    return Member(weights, np.ones(units), np.ones(units, bool), readout, unbounded, family="linear")
