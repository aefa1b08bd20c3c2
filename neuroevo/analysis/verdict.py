"""Whether to trust a model's response to each input, in plain words. docs/report.md gives the rules."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from neuroevo.analysis import doubts, metrics
from neuroevo.analysis.arx import Arx
from neuroevo.analysis.doubts import DESIGN, Doubt, listed
from neuroevo.analysis.excitation import Excitation, excitation
from neuroevo.analysis.response import ErrorModel, Response, responses_to
from neuroevo.analysis.runs import LEVEL, FreeRun, held_run, inputs_of, judged_split, whole_runs
from neuroevo.analysis.steps import free_run_from
from neuroevo.arrays import Array
from neuroevo.data.dataset import Dataset
from neuroevo.estimation.runs import estimation_records
from neuroevo.model.model import Model
from neuroevo.model.verdict import Gain, Grade, Verdict
from neuroevo.text import number

Runs = Mapping[str, Sequence[FreeRun]]

MIN_ROWS = 20
MOST_INPUTS, MOST_PAIRS = 64, 1_000
STILL_INPUT, STILL_OUTPUT = 0.02, 0.1
"""A signal is still when it moves by less than this share of what it did in the training rows."""
TIE = 0.95
"""An error must be below this share of another to count as lower."""
NO_FIT, GOOD_FIT, EXCELLENT_FIT, SAME_FIT = 10, 70, 90, 0.1
_HELD = 0.9  # The model's error must be below this share of its own with the inputs held.
_MISSED = 0.3  # The share of an error that the inputs may explain, for the rest to be called a load.
_APART, _FAR_APART, _VISIBLE = 3.0, 10.0, 0.1  # Ratios of two parts' errors, and the output's deviations that matter.
_STEP_EVIDENCE = 12  # Twice a log-likelihood ratio. A step test has few parameters with which to fit chance.
_UNMOVED_ROWS = 5_000
_MOST_PARTS = 12
_BLOCKS, _T = 10, 1.833  # Student's t at 95%, one-sided, for ten blocks.
_CANNOT_TELL = "The data cannot tell"


class Judge:
    """What the verdicts on all outputs of a model share."""

    def __init__(self, model: Model, data: Dataset, runs: Runs) -> None:
        self.model, self.data, self.split = model, data, judged_split(data)
        self.on_all_rows = data.is_step_test and not data.test
        if self.on_all_rows:
            self.split, runs = "fitted", {"fitted": whole_runs(model, data)}
        self.runs = runs
        self.records = estimation_records(data)
        self.u, self.y = (np.vstack(signals) for signals in zip(*self.records, strict=True))
        self.held = np.vstack([held_run(model, data, run.segment, self.u.mean(axis=0)) for run in runs[self.split]])

    @functools.cached_property
    def responses(self) -> list[list[Response]]:
        """By input, and then by output."""
        longest = max(len(u) for u, _ in self.records) // (1 if self.on_all_rows else 2)
        mean = self.u.mean(axis=0)
        unmoved = free_run_from(self.model, mean, integrates=True)(mean, min(4 * longest, _UNMOVED_ROWS))[-1]
        return [
            responses_to(self.model, self.u, self.y, column, longest, unmoved)
            for column in range(len(self.data.inputs))
        ]

    def verdict(self, arx: Arx) -> Verdict:
        """On the output that `arx` models."""
        case = _Case(self, arx)
        grade, headline, reason = case.decide()
        gains = case.gains() if grade not in ("unknown", "useless") or headline.endswith(doubts.UNCERTAIN) else {}
        figures = case.rows, case.rmse, case.fit, case.coverage
        return Verdict(grade, headline, reason, self.split, *figures, gains, case.ranges)


class _Case:
    """The evidence on one output. What is costly is only gathered if the decision comes to it."""

    def __init__(self, judge: Judge, arx: Arx) -> None:
        self.judge, self.data, self.split, self.output = judge, judge.data, judge.split, arx.output
        self.name, self.deviation = self.data.outputs[arx.output], float(np.nanstd(judge.y[:, arx.output]))
        known = [*judge.model.input_range.T, [np.nanmin(judge.y[:, arx.output]), np.nanmax(judge.y[:, arx.output])]]
        names = (*self.data.inputs, self.name)
        self.ranges = {name: (float(low), float(high)) for name, (low, high) in zip(names, known, strict=True)}

        runs = judge.runs[self.split]
        measured, simulated, margin = np.hstack([run.of(arx.output) for run in runs])
        seen = ~np.isnan(measured)
        guesses = {
            "model": simulated,
            "linear": arx.run(self.data, [run.segment for run in runs]),
            "held": judge.held[:, arx.output],
            "mean": _own_means(runs, measured),
        }
        self.rows = int(seen.sum())
        self.errors = {name: np.fmin(np.abs(measured - guess), 1e100)[seen] for name, guess in guesses.items()}
        self.rmse = {name: metrics.root_mean_square(errors) for name, errors in self.errors.items()}
        spread = self.rmse["mean"] if self.rmse["mean"] > 1e-12 * self.deviation else math.nan
        self.fit = {name: metrics.fit(error / spread) for name, error in self.rmse.items()}
        self.coverage = float(np.mean(self.errors["model"] <= margin[seen])) if self.rows else math.nan

    @functools.cached_property
    def excitation(self) -> Excitation:
        u, y = self.judge.u, self.judge.y[:, self.output]
        mean, deviation = u.mean(axis=0), u.std(axis=0) + 1e-300
        records = [
            ((a - mean) / deviation, (b[:, self.output] - np.nanmean(y)) / self.deviation)
            for a, b in self.judge.records
        ]
        return excitation(records, self.data.sample_time)

    @functools.cached_property
    def responses(self) -> list[Response]:
        return [each[self.output] for each in self.judge.responses]

    @functools.cached_property
    def error_model(self) -> ErrorModel:
        runs = [run for split in self.judge.runs.values() for run in split]
        return ErrorModel(self.data, runs, self.output, self.responses, self.excitation.coupling)

    @functools.cached_property
    def allowed(self) -> Array:
        return doubts.tolerances(self.responses, self.judge.u.std(axis=0))

    def decide(self) -> tuple[Grade, str, str]:
        """The first rule that applies."""
        inputs, outputs = len(self.data.inputs), len(self.data.outputs)
        if inputs > MOST_INPUTS or inputs * outputs > MOST_PAIRS:
            reason = (
                f"It reaches a fit of {self.fit['model']:.1f}%, but its response to each input is only checked for "
                f"up to {MOST_INPUTS} inputs and {MOST_PAIRS:,} pairs. `neuroevo inspect` shows which inputs matter."
            )
            return "unknown", "Cannot tell: too many signals to check", reason
        if doubt := next(doubts.of_the_log(self.data, self.name, self.excitation), None):
            return "unknown", *doubt
        if self.judge.on_all_rows:
            return self._step_test()
        if reason := self._untested():
            if (
                self.rows < MIN_ROWS
                or self._diverges
                or next(self._doubts(), None)
                or not self.error_model.inputs_matter()
            ):
                return "unknown", _CANNOT_TELL, reason
            confirmed = f"The errors on the other rows confirm its response to each input. {reason}"
            return "rough", "Confirmed, though not tested", " ".join([confirmed, *self._remarks()])
        replays = self.fit["model"] > NO_FIT and self.rmse["model"] < _HELD * self.rmse["held"]
        diverges = self._diverges
        doubt = None if diverges else next(self._doubts(), None)
        if not replays and (diverges or doubt or not self._under_load()):
            return self._failure(doubt)
        if diverges:
            return "unknown", "Cannot tell where it comes to rest", "With its inputs held, the model runs away."
        if doubt:
            return "unknown", *doubt
        grade, headline, reason = self._endorsement()
        return grade, headline, " ".join([reason, *self._remarks()])

    @property
    def _diverges(self) -> bool:
        return not all(each.peak < 1e20 for each in self.responses) or self.rmse["model"] > 1e20

    def _step_test(self) -> tuple[Grade, str, str]:
        """No rows are left to try the model on, so all rests on how closely the log confirms its few parameters."""
        more = "Step the inputs up and down several times to test it on rows left out, and to see any nonlinearity."
        more += f" {DESIGN}"
        if not all(member.is_linear for member in self.judge.model.members):
            reason = "The inputs move too seldom to test a nonlinear model. The default recipe fits a process model."
            return "unknown", _CANNOT_TELL, f"{reason} {more}"
        if self.fit["model"] < EXCELLENT_FIT and self.error_model.missed_share() > _MISSED:
            reason = f"No linear model fits all of this log, as when the gain changes with the level. {more}"
            return "unknown", "Cannot tell: the steps differ in their effect", reason
        if not self.error_model.inputs_matter(_STEP_EVIDENCE):
            reason = f"{self.name!r} does nothing after a move that it could not have done by itself."
            return "unknown", "Cannot tell: the inputs explain nothing", f"{reason} Make larger steps. {DESIGN}"
        if doubt := next(self._doubts(), None):
            return "unknown", *doubt
        quality = (
            "Excellent" if self.fit["model"] >= EXCELLENT_FIT else "Good" if self.fit["model"] >= GOOD_FIT else "Rough"
        )
        reason = (
            f"The inputs move too seldom to hold out a test, so a process model was fitted on all rows, where it "
            f"reaches a fit of {self.fit['model']:.1f}%. It takes all that follows a step for its effect. {more}"
        )
        return "linear", f"{quality}, from a step test", " ".join([reason, *self._remarks()])

    def _untested(self) -> str:
        """Why the judged rows cannot show whether a model is good, if they cannot."""
        if self.rows < MIN_ROWS:
            return (
                f"Only {self.rows} {self.split} rows have a measurement, and a verdict needs {MIN_ROWS}. "
                f"End the log where its measurements end, or record for longer. {DESIGN}"
            )
        # A step in the last rows of a warm-up still shows in the rows that follow.
        led = [s._replace(start=max(s.first, s.start - (s.stop - s.start) // 20)) for s in self.data.splits[self.split]]
        if np.all(np.ptp(inputs_of(self.data, led), axis=0) <= STILL_INPUT * np.ptp(self.judge.u, axis=0)):
            return (
                f"No input moves in the {self.split} rows, so they do not show how the system responds, whatever the "
                f"errors are. Record a log in which the inputs go up and down several times, to its end. {DESIGN}"
            )
        if self.rmse["mean"] < STILL_OUTPUT * self.deviation and not self.fit["model"] > NO_FIT:
            return (
                f"This output hardly moves in the {self.split} rows, and the model is no better than each record's "
                f"mean there. Test on rows in which it changes. {DESIGN}"
            )
        return ""

    def _doubts(self) -> Iterator[Doubt]:
        evidence = self.excitation, self.responses, self.error_model, self.allowed, self.ranges[self.name]
        found = list(doubts.of_the_response(self.data, self.name, *evidence))
        # Parts that disagree also widen the intervals, unless feedback is the cause of both.
        feedback = self.excitation.coupling.closed.any()
        yield from (*found, *self._disagreements()) if feedback else (*self._disagreements(), *found)

    def _under_load(self) -> bool:
        """Whether the model has the inputs' effect, and what it leaves is nothing that they explain."""
        return self.error_model.inputs_matter() and self.error_model.missed_share() < _MISSED

    def _failure(self, doubt: Doubt | None) -> tuple[Grade, str, str]:
        """For a model that beats neither a flat line nor itself with its inputs held."""
        if doubt and self.excitation.coupling.closed.any():
            return "unknown", *doubt
        if self.fit["model"] > NO_FIT:
            return (
                "unknown",
                "Cannot tell: the inputs explain nothing",
                f"The model reaches a fit of {self.fit['model']:.1f}%, and {self.fit['held']:.1f}% with its inputs "
                f"held, so it only carries on a drift or a cycle of {self.name!r}. Do not use it to foresee what a "
                f"move does. Look for a missing input, or step the inputs by more. {DESIGN}",
            )
        if self.fit["linear"] > NO_FIT:
            advice = f"A linear model reaches a fit of {self.fit['linear']:.1f}%: use that, or search for longer."
        else:
            advice = (
                "A linear model fails too, so the data cannot tell how these inputs drive it, or whether they do: the "
                f"inputs explain nothing. Look for a missing input, or move the inputs more. {DESIGN}"
            )
        flat = f"On the {self.split} rows, a flat line is about as close to this output as the simulation, or closer."
        return "useless", "Do not use it: no better than the mean", f"{flat} {advice}"

    def _endorsement(self) -> tuple[Grade, str, str]:
        fit, model, linear = self.fit["model"], self.rmse["model"], self.rmse["linear"]
        reached = f"Run free on the {self.split} rows, the model reaches a fit of {fit:.1f}%"
        rough = ""
        if fit < GOOD_FIT or model > _HELD * self.rmse["held"]:
            if self._under_load():
                reason = (
                    f"{reached}. That does not make it wrong: no input explains what is left, which is then an "
                    "unmeasured load or noise. Trust its response to a move, and not the level of a long run."
                )
                return "rough", "Right in its response, under a heavy load", reason
            rough = " Much is left unexplained, and part of that is a response that the model misses."
        alike = abs(fit - self.fit["linear"]) <= SAME_FIT
        if linear < TIE * model and not alike:
            reason = (
                f"{reached}, and a linear model {self.fit['linear']:.1f}%. Use that one, which is linear.npz "
                "(result.linear_model), or search for longer."
            )
            return "linear", "Sound, though worse than a linear model", reason + rough
        quality = "Rough" if rough else "Excellent" if fit >= EXCELLENT_FIT else "Good"
        members = itertools.compress(self.judge.model.members, self.judge.model.shares[:, self.output])
        if model >= TIE * linear or alike or all(member.is_linear for member in members):
            return "linear", f"{quality}, and linear", f"{reached}, and a linear model is all that it takes.{rough}"
        lower = f"{reached}, with {min(1 - model / linear, 0.99):.0%} less error than a linear model."
        if not _steadily_lower(self.errors["model"], self.errors["linear"]):
            reason = f"{lower} That lead holds in only a part of the rows, and may be chance."
            return "linear", f"{quality}, and perhaps linear", reason + rough
        if rough:
            return "rough", "Rough, though better than a linear model", lower + rough
        return "good", "Good, and better than a linear model", lower

    @functools.cached_property
    def _parts(self) -> list[dict[str, list[FreeRun]]]:
        """The runs by split, and by record if there are a few."""
        by_split = {f"the {split} rows": list(runs) for split, runs in self.judge.runs.items()}
        by_record: dict[str, list[FreeRun]] = {}
        for run in itertools.chain(*by_split.values()):
            by_record.setdefault(f"record {run.segment.record + 1}", []).append(run)
        return [by_record, by_split] if 1 < len(by_record) <= _MOST_PARTS else [by_split]

    def _disagreements(self) -> Iterator[Doubt]:
        remedy = "The plant, a sensor or the operating point differs between them. Model each alone, or find the cause."
        for parts in self._parts:
            strengths = {name: self.error_model.strength(runs) for name, runs in parts.items()}
            for (first, (a, at_least, _)), (second, (b, _, at_most)) in itertools.permutations(strengths.items(), 2):
                if at_least - at_most > doubts.TOLERANCE * max(a, 1):
                    reason = f"The response is {a:.2f} times the model's in {first}, and {b:.2f} times in {second}."
                    yield Doubt(f"Cannot tell: {first} and {second} disagree", f"{reason} {remedy}")
        # An integrator's free run drifts off by chance.
        for headline, reason in () if self._integrates else self._unequal_errors(_FAR_APART):
            yield Doubt(f"Cannot tell: {headline}", f"{reason} {remedy}")

    def _unequal_errors(self, ratio: float) -> Iterator[Doubt]:
        for parts in self._parts:
            errors = {}
            for name, runs in parts.items():
                measured, simulated, _ = np.hstack([run.of(self.output) for run in runs])
                if name != "the train rows" and np.isfinite(measured).sum() >= MIN_ROWS:
                    errors[name] = metrics.root_mean_square(
                        np.fmin(np.abs(measured - simulated), 1e100)[~np.isnan(measured)]
                    )
            best, *_, worst = sorted([*errors] * 2, key=errors.__getitem__) or ("", "")
            if errors and errors[worst] > max(ratio * errors[best], _VISIBLE * self.deviation):
                reason = f"The RMSE is {number(errors[worst])} in {worst}, and {number(errors[best])} in {best}."
                yield Doubt(f"{best} and {worst} disagree", reason)

    def _remarks(self) -> Iterator[str]:
        """What goes with an endorsement."""
        if self.excitation.coupling.closed.any():
            yield "The log was taken under feedback, and moves enough to show the plant."
        gains, units = self.gains(), self.data.units
        if not gains:
            yield f"{self.name!r} integrates, or settles more slowly than this log can show. A run needs a history."
        faint = [name for name, gain in gains.items() if gain.low <= 0 <= gain.high]
        if faint:
            yield f"The lasting effect of {listed(faint)} is too small to tell from none."
        yield from (reason for _, reason in itertools.islice(self._unequal_errors(_APART), 1))
        if self.coverage < LEVEL - 0.15:
            yield f"The {LEVEL:.0%} band is too narrow: it holds only {self.coverage:.0%} of these rows."
        spans = [
            f"{name!r} {number(low)} to {number(high)} {units.get(name, '')}".strip()
            for name, (low, high) in self.ranges.items()
        ]
        yield (
            f"It holds for {', '.join(spans)}."
            if len(spans) <= 6
            else f"It holds for {spans[-1]}, within the inputs' ranges."
        )

    @property
    def _integrates(self) -> bool:
        pairs = zip(self.responses, self.allowed, strict=True)
        return any(each.integrates and each.peak > allowed for each, allowed in pairs)

    def gains(self) -> dict[str, Gain]:
        if self._integrates:
            return {}
        gains = {}
        for column, (name, response) in enumerate(zip(self.data.inputs, self.responses, strict=True)):
            low, high = doubts.interval(response, self.error_model, column)
            gains[name] = Gain(response.reached, low, high)
        return gains


def _own_means(runs: Sequence[FreeRun], measured: Array) -> Array:
    """For each row of the runs, the mean of its record's."""
    records = np.repeat([run.segment.record for run in runs], [len(run.measured) for run in runs])
    counts = np.bincount(records, ~np.isnan(measured))
    return (np.bincount(records, np.nan_to_num(measured)) / np.maximum(counts, 1))[records]


def _steadily_lower(errors: Array, others: Array) -> bool:
    """A paired t-test on blocks of rows, because neighbouring errors of a free run are far from independent."""
    ours, theirs = ([np.sum(b**2) + 1e-300 for b in np.array_split(e, _BLOCKS)] for e in (errors, others))
    gains = np.log(theirs) - np.log(ours)
    return bool(gains.mean() > _T * gains.std(ddof=1) / math.sqrt(_BLOCKS))


def cautions(data: Dataset, runs: Mapping[str, Sequence[FreeRun]]) -> list[str]:
    """What limits the verdicts on all outputs."""
    if data.is_step_test and not data.test:
        return []
    if not data.test:
        return [
            "There are no test rows. The verdict rests on the validation rows, which steered the search and "
            "chose the linear model, so it flatters both. Keep a test share to get a fair one."
        ]
    tests, shown = runs["test"], 5
    said = [
        f"Test stretch {number} of {len(tests)}: {message}" if tests[1:] else f"In the test: {message}"
        for number, run in enumerate(tests, 1)
        for message in run.warnings
    ]
    return said[:shown] + ([f"There are {len(said) - shown:,} more such cautions."] if said[shown:] else [])
