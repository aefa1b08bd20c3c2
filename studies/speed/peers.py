"""One stage-1 evaluation by each peer: rescale a reservoir, run it on measured outputs, fit it, and run it free."""

from typing import NamedTuple

import numpy as np
from echoes import ESNRegressor
from reservoirpy import ESN
from reservoirpy.nodes import Reservoir, Ridge
from reservoirpy.observables import spectral_radius
from scipy import sparse

import neuroevo as ne
from neuroevo.arrays import Array
from neuroevo.data.scaling import unit_range
from neuroevo.identification.recipes import THESIS


class Work:
    """A dataset's one training segment and the validation rows after it, scaled as the thesis does."""

    def __init__(self, data: ne.Dataset) -> None:
        (train,), (validation,) = data.train, data.validation
        record, rows = data.records[train.record], slice(train.first, validation.stop)
        u, y, scaling = record.u[rows], record.y[rows], unit_range(record.y[rows])
        self.u, self.u_free = np.split(unit_range(u).apply(u), [train.stop - train.first])
        self.y, self.y_free = np.split(scaling.apply(y), [train.stop - train.first])
        self.washout, self.span, self.problem = train.warmup, scaling.span, ne.Problem(data, THESIS.scoring)

    def rmse(self, free_run: Array) -> float:
        return float(np.mean(np.sqrt(np.mean((free_run - self.y_free) ** 2, axis=0)) * self.span))


class Network(NamedTuple):
    """The matrices that every side gets. `recurrent` is not yet rescaled to `radius`."""

    recurrent: Array
    inputs: Array
    feedback: Array
    radius: float
    leak: float


def draw(work: Work, units: int, density: float, seed: int, radius: float = 0.9, leak: float = 0.8) -> Network:
    """Strong inputs and weak feedback keep the readout well conditioned, so that answers can be compared."""
    rng = np.random.default_rng(seed)
    recurrent = rng.uniform(-0.5, 0.5, (units, units)) * (rng.random((units, units)) < density)
    inputs, feedback = (rng.uniform(-1, 1, (units, signal.shape[1])) for signal in (work.u, work.y))
    return Network(recurrent, inputs, 0.05 * feedback, radius, leak)


def member(network: Network) -> ne.Member:
    (units, inputs), outputs = network.inputs.shape, network.feedback.shape[1]
    recurrent = ne.rescaled(network.recurrent, network.radius)
    return ne.Member(
        weights=np.hstack([recurrent, network.inputs, np.zeros((units, 1)), network.feedback]),
        leak=np.full(units, network.leak),
        linear=np.zeros(units, bool),
        readout=np.zeros((outputs, units + inputs + 1)),
        clamp=np.outer([-np.inf, np.inf], np.ones(outputs)),
    )


def ours(work: Work, network: Network) -> float:
    return work.problem.score(member(network))


def numpy_loop(work: Work, network: Network) -> float:
    """All that does not depend on the state is computed for every row at once."""
    recurrent = network.recurrent * (network.radius / np.abs(np.linalg.eigvals(network.recurrent)).max())
    leak, keep, x = network.leak, 1 - network.leak, np.zeros(len(recurrent))
    states = work.u @ network.inputs.T
    states[1:] += work.y[:-1] @ network.feedback.T
    for row in states:
        row[:] = x = keep * x + leak * np.tanh(recurrent @ x + row)
    readout = np.linalg.lstsq(np.hstack([states, work.u])[work.washout :], work.y[work.washout :], 1e-15)[0]
    from_state, y = readout[: len(x)].T.copy(), work.y[-1]
    outputs = work.u_free @ readout[len(x) :]
    for drive, output in zip(work.u_free @ network.inputs.T, outputs, strict=True):
        x = keep * x + leak * np.tanh(recurrent @ x + network.feedback @ y + drive)
        output[:] = y = output + from_state @ x
    return work.rmse(outputs)


def echoes(work: Work, network: Network) -> float:
    esn = ESNRegressor(
        W=network.recurrent,
        spectral_radius=network.radius,
        W_in=network.inputs,
        W_fb=network.feedback,
        feedback=True,
        leak_rate=network.leak,
        bias=0.0,
        n_transient=work.washout + 1,
        store_states_train=True,
    )
    # It skips its first row, and `predict` would start from zero. This is the loop of `predict`, from the last state.
    esn.fit(*(np.pad(signal, ((1, 0), (0, 0))) for signal in (work.u, work.y)))
    x, y, outputs = esn.states_train_[-1], work.y[-1], np.empty_like(work.y_free)
    for u, output in zip(work.u_free, outputs, strict=True):
        x = esn.reservoir_.update_state(state_t=x, X_t=u, y_t=y)
        output[:] = y = esn.W_out_ @ np.concatenate([x, u])
    return work.rmse(outputs)


def fitted_reservoirpy(work: Work, network: Network) -> ESN:
    recurrent = network.recurrent * (network.radius / spectral_radius(network.recurrent))
    if len(recurrent) > 150 and np.count_nonzero(recurrent) < 0.25 * recurrent.size:
        recurrent = sparse.csr_array(recurrent)
    reservoir = Reservoir(W=recurrent, Win=np.hstack([network.inputs, network.feedback]), lr=network.leak)
    # Of its solvers that do not square the condition number, as the thesis' readout needs, QR is the faster.
    readout = Ridge(ridge=0.0, fit_bias=False, solver="qr")
    return ESN(reservoir, readout, feedback=True, input_to_readout=True).fit(work.u, work.y, warmup=work.washout)


def reservoirpy(work: Work, network: Network) -> float:
    return work.rmse(fitted_reservoirpy(work, network).run(work.u_free))


PEERS = {"ReservoirPy": reservoirpy, "echoes": echoes, "NumPy loop": numpy_loop}
