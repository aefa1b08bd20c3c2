"""Which way cause runs between each input and an output.

An input that answers the output, as a controller's does, carries the plant's disturbances. A model that is fitted on
its free run then learns the controller's inverse in part, or wholly if the input may act within its own row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.ndimage import median_filter

from neuroevo.arrays import Array
from neuroevo.estimation.long_arx import Lagged, LongArx
from neuroevo.numerics import lags

SURE = 4.0
"""Standard errors that chance does not reach, even over hundreds of pairs."""
_MATTERS = 0.08  # The share of an input that must be echo. A free-run fit errs in its gain by about that share.
_BY_HAND = 0.5  # The share of rows in which an input must hold still.
_SHAPE_ROWS = 60
_GROWS, _FALLS, _OPPOSES = 1.5, 0.55, 0.4
_GONE = 0.12  # These four are shares of a response's first row, or of its peak.
_STEP_ROWS, _STEP_SHARE = 0.05, 0.95
_LAW, _TIGHT_LAW = 0.8, 0.97  # The share of an input that a controller's law must explain.
_REACTION = 3  # The windows in which a controller first answers.


@dataclass(frozen=True)
class Coupling:
    """What a log shows of one output and the inputs. Each field is (inputs,)."""

    direct: np.ndarray
    """The input acts on the output within its own row."""
    answers: np.ndarray
    """The input answers the output, as a controller's or a sensor's downstream does."""
    echo: Array
    """The share of such an input's variance that answers what disturbs the output, beside the other inputs."""
    direction: Array
    """Whether it first rises (1) or falls (-1) when the output is pushed up."""

    @property
    def closed(self) -> np.ndarray:
        """The loop is tight enough to mislead a fit that has no noise model."""
        return (self.echo > _MATTERS) & ~self.direct


def coupling(records: Sequence[tuple[Array, Array]]) -> Coupling:
    """From scaled inputs (rows, inputs) and one output (rows,)."""
    lagged = Lagged(records)
    inputs = lagged.inputs
    if len(lagged.now) < 2 * (lagged.past.shape[1] + inputs):  # Too few rows show nothing either way.
        return Coupling(np.ones(inputs, bool), np.zeros(inputs, bool), np.zeros(inputs), np.zeros(inputs))
    forecast = lagged.regress(lagged.now, lagged.past)
    foretold = forecast.evidence(lagged.of(inputs))[:inputs] > SURE  # Granger's test
    still = np.mean(np.vstack([np.diff(u, axis=0) == 0 for u, _ in records]), axis=0)
    by_hand = (still > _BY_HAND) & ~foretold

    arx = LongArx(lagged, np.ones(inputs, bool))
    at_once = lagged.past.shape[1] + np.arange(inputs)
    tied = arx.fit.weights[at_once] ** 2 > SURE**2 * arx.fit.variance * arx.fit.inverse[at_once, at_once]
    ties = [_tie(arx, i, foretold[i], records) if tied[i] and not by_hand[i] else "plant" for i in range(inputs)]
    controlled = np.array(ties) != "plant"
    answers = controlled | foretold
    direct = (tied & ~controlled) | (_sizes_tied(forecast.residuals) & ~answers)
    echo, direction = _echo(lagged, LongArx(lagged, direct).fit.residuals, ~answers)
    direction = np.where(controlled, np.sign(arx.fit.weights[at_once]), direction)
    # An answer whose past adds nothing to that of the other signals is all echo, whatever set the output moving.
    tells = np.array([forecast.evidence(lagged.of(i))[-1] > SURE for i in range(inputs)])
    all_echo = (np.array(ties) == "inverse") | (~tells & (controlled | (echo > _MATTERS)) & ~direct)
    return Coupling(direct, answers, answers * np.where(all_echo, 1.0, echo), answers * direction)


def direct_inputs(couplings: Sequence[Coupling]) -> np.ndarray:
    """(inputs,): those that act on some output within their own row, and that no output's controller moves."""
    direct = np.any([each.direct for each in couplings], axis=0)
    return direct & ~np.any([each.closed for each in couplings], axis=0)


def _tie(
    arx: LongArx, column: int, foretold: bool, records: Sequence[tuple[Array, Array]]
) -> Literal["plant", "controller", "inverse"]:
    """Whether a tie within the row is the plant's response or a controller's answer, which may be all there is to see.

    Its strength cannot tell, but what follows it can. A controller opposes the plant, so the step response later turns
    against its first row. At a fixed set point that response is the controller's inverse, which never grows: it falls
    away under integral action, and otherwise the input is simply a function of the output. Where the log rounds them,
    the inverse takes a few rows to build up, and the output's past then shows in the input's, which is `foretold`.
    """
    response = arx.step_response(column, max(_SHAPE_ROWS, arx.lagged.edges[-1]))
    response = response / response[0]
    peak, final = np.abs(response).max(), response[len(response) // 2 :].mean()
    if min(final, response.mean()) < -_OPPOSES * peak:
        return "controller"
    if peak < _GROWS and final < _FALLS:
        return "inverse" if abs(response[-1]) < _GONE else "controller"
    law = explained_by_output(arx.lagged)[column]
    lawful = law > _LAW if peak < _GROWS else foretold and final > 0 and peak < 2 * _GROWS and law > _TIGHT_LAW
    return "controller" if lawful and not _moves_in_steps(records, column) else "plant"


def _moves_in_steps(records: Sequence[tuple[Array, Array]], column: int) -> bool:
    """Whether nearly all of an input's movement is in a few lasting steps, whatever noise its sensor adds."""
    moves = np.sort(np.concatenate([np.diff(median_filter(u[:, column], 5)) ** 2 for u, _ in records]))
    return bool(moves[int((1 - _STEP_ROWS) * len(moves)) :].sum() > _STEP_SHARE * moves.sum())


def explained_by_output(lagged: Lagged) -> Array:
    """(inputs,): the share of each input's variance that the output's present and past explain."""
    u, y = lagged.now[:, :-1], lagged.now[:, -1]
    law = lagged.regress(u, y, y**2 / 4, y**3 / 16, lagged.past[:, lagged.of(lagged.inputs)])
    return 1 - law.variance / (u.var(axis=0) + law.variance * 1e-9)


def _sizes_tied(surprises: Array) -> np.ndarray:
    """(inputs,): whether an input's surprises and the output's, which is last, are large in the same rows.

    That finds an even or a multiplied effect, which leaves no correlation.
    """
    sizes = np.abs(surprises) - np.abs(surprises).mean(axis=0)
    products = sizes[:, :-1].T @ sizes[:, -1]
    return products > SURE * np.linalg.norm(sizes[:, :-1], axis=0) * sizes[:, -1].std()


def _echo(lagged: Lagged, disturbances: Array, free: np.ndarray) -> tuple[Array, Array]:
    """Regress the inputs on the output's disturbances, present and past: a local projection (Jordà, 2005).

    What the `free` inputs make a controller do says nothing of its own input's effect, so it does not count.
    """
    pasts = []
    parts = np.split(disturbances / (disturbances.std() + 1e-300), np.cumsum([len(rows) for rows in lagged.rows])[:-1])
    for part, rows, length in zip(parts, lagged.rows, lagged.lengths, strict=True):
        whole = np.zeros((length + 1, 1))
        whole[rows + 1, 0] = part
        pasts.append(np.column_stack([part, lags.means(whole, rows + 1, lagged.edges)[:, 0]]))
    u = lagged.now[:, :-1]
    others = [u[:, free], *(lagged.past[:, lagged.of(i)] for i in np.flatnonzero(free).tolist())]
    projection = lagged.regress(u, np.vstack(pasts), *others)
    share = 1 - projection.variance / lagged.regress(u, *others).variance
    return share.clip(0, 1), np.sign(projection.weights[:_REACTION].sum(axis=0))
