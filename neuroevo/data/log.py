"""Read one experiment: the chosen signals of a file, or of files that each have some of them."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data import units
from neuroevo.data.checks import check_names
from neuroevo.data.files.clock import Clock, synchronise
from neuroevo.data.names import unit_in
from neuroevo.data.options import Options, option
from neuroevo.data.ordering import TimedRows, in_order
from neuroevo.data.sampling import SAME_RATE, RawRecord
from neuroevo.data.series import SAMPLE, Series, find_pace
from neuroevo.data.source import Place, Source, Time, naming
from neuroevo.data.timeline import Rules, find_records
from neuroevo.errors import InputError

SAME_SPAN = 0.9
"""Channels that a logger samples at rates of their own end nearly together."""


@dataclass(frozen=True)
class Request:
    """What to read. For a model that exists, as opposed to `fitting` one, outputs may be absent.

    `units` are those to bring the signals to, and `columns` the file's names for those that it calls otherwise.
    """

    inputs: Sequence[str]
    outputs: Sequence[str]
    time: Time
    sample_time: float | None
    options: Options
    fitting: bool = True
    units: Mapping[str, str] = field(default_factory=dict)
    columns: Mapping[str, str] = field(default_factory=dict)

    @property
    def wanted(self) -> list[str]:
        return [self.columns.get(name, name) for name in (*self.inputs, *self.outputs)]

    @property
    def needed(self) -> list[str]:
        return self.wanted if self.fitting else self.wanted[: len(self.inputs)]


@dataclass(frozen=True)
class Log:
    """The records of one experiment, `step` seconds a row. Without a `clock`, `step` is 1.

    The `doubts` are those of the `notes` on which the result hangs.
    """

    path: Path
    inputs: list[str]
    outputs: list[str]
    clock: Clock | None
    step: float
    raw_records: list[RawRecord]
    units: dict[str, str]
    notes: list[str]
    doubts: list[str]


def experiments(sources: Sequence[Source], request: Request) -> list[list[Source]]:
    """Files with the same signals are experiments of their own. Files that each have a part of them are joined."""
    if not (request.inputs and (request.outputs or not request.fitting)):
        raise InputError(
            f"{sources[0].path}: Name at least one input and one output, with inputs= (--input) and outputs= "
            f"(--output). `neuroevo inspect FILE` helps to choose among {', '.join(map(repr, sources[0].labels))}."
        )
    kinds: dict[frozenset[str], list[Source]] = {}
    for source in sources:
        kinds.setdefault(frozenset(filter(source.find, request.wanted)), []).append(source)
    for names, (source, *_) in kinds.items():
        others = frozenset().union(*(kind for kind in kinds if kind != names))
        for name in request.needed:
            if name not in names and (name not in others or not names or names & others):
                hint = "" if request.fitting else "If the file calls it otherwise, say so with columns= (--column)."
                raise source.lacks(name, hint)
    if len({len(files) for files in kinds.values()}) > 1:
        listed = "; ".join(f"{len(files)} with {sorted(names)}" for names, files in kinds.items())
        raise InputError(f"The files do not pair up: {listed}. Give each experiment one file for each signal.")
    return [list(files) for files in zip(*kinds.values(), strict=True)]


def read_log(sources: Sequence[Source], request: Request) -> Log:
    """The experiment in these files."""
    inputs = [place for name in request.inputs for place in _find(sources, name, request)]
    outputs = [(name, _find(sources, name, request)) for name in request.outputs]
    if not request.fitting:  # A file that lacks `V(out)` does not have it as `V(in)` in another unit.
        taken = {place.label for place in inputs}
        outputs = [(name, [place for place in found if place.label not in taken]) for name, found in outputs]
    places = inputs + [place for _, found in outputs for place in found]
    paths = [source.path for source in sources]
    if request.fitting:
        with naming(*paths):
            _check_distinct(places, len(inputs))
    notes: list[str] = []
    clocks, values, stated = {}, {}, {}
    for source in sources:
        for place, signal in source.read(places).items():
            with naming(source.path):
                clocks[place], values[place] = signal.clock, signal.values()
                if (request.fitting or place in inputs) and not np.isfinite(values[place]).any():
                    raise InputError(f"Column {place.name!r} has no values. Leave it out.")
                stated[place.name] = _convert(values[place], place.name, signal.unit, request, notes)
    notes = [note for source in sources for note in source.notes] + notes
    doubts: list[str] = []
    with naming(*paths):
        named = any(source.has_named_time for source in sources)
        shared = _one_time([clocks[place] for place in places], named, request, notes, doubts)
        runs = in_series([place.name for place in places], shared, [values[place] for place in places], request, notes)
        # An output that the file lacks has a series without readings.
        series = [_with_absent(run, len(inputs), outputs) for run in runs]
        step, raw_records = find_records(series, len(inputs), rules_for(shared[0], request), notes)
        if not raw_records:
            raise InputError(_why_empty(shared[0], request))
    for place in places[len(inputs) :]:
        absent, clock = ~np.isfinite(values[place]), clocks[place]
        if absent.any() and (missing := np.sum(absent & ~np.isnan(clock.seconds) if clock else absent)):
            notes.append(f"The output {place.name!r} is missing in {missing:,} row(s), which are not scored.")
    if shared[0] and shared[0].bare:
        notes.insert(0, _bare_note(shared[0], step))
    names = [each.name for each in series[0]]
    stated = {name: unit for name, unit in stated.items() if unit}
    notes = list(dict.fromkeys(notes))
    return Log(
        paths[0], names[: len(inputs)], names[len(inputs) :], shared[0], step, raw_records, stated, notes, doubts
    )


def _find(sources: Sequence[Source], name: str, request: Request) -> list[Place]:
    found = next(filter(None, (source.find(request.columns.get(name, name)) for source in sources)), [])
    return [place._replace(name=name) for place in found] if name in request.columns else found


def _check_distinct(places: list[Place], inputs: int) -> None:
    """Two spellings may lead to one column."""
    called: dict[tuple[int, int], str] = {}
    names = [called.setdefault((id(place.table), place.position), place.name) for place in places]
    check_names(names[:inputs], names[inputs:])


def _convert(values: Array, name: str, unit: str, request: Request, notes: list[str]) -> str:
    """Bring `values` to the unit that is asked for, in place. Gives the unit that they then have."""
    wanted = request.units.get(name) or (unit_in(name) if unit_in(name) != unit else "")
    if not request.units.get(name) and units.is_known(unit) and not units.is_known(wanted):
        return unit  # The brackets in the name hold something else, as in `Temperature (inlet)`.
    factor = units.factor(name, unit, wanted)
    if factor != 1:
        values *= factor
        notes.append(f"Converted {name!r} from {unit!r} to {wanted!r}.")
    return wanted or unit


def _with_absent(run: list[Series], inputs: int, outputs: list[tuple[str, list[Place]]]) -> list[Series]:
    present = iter(run[inputs:])
    nothing = np.empty(0)
    series = run[:inputs]
    for name, found in outputs:
        series += [next(present) for _ in found] or [Series(name, nothing, nothing, nothing)]
    return series


def _one_time(
    clocks: list[Clock | None], named: bool, request: Request, notes: list[str], doubts: list[str]
) -> list[Clock | None]:
    """Each signal's clock, on a common count of seconds."""
    distinct = list(dict.fromkeys(clock for clock in clocks if clock))
    if distinct and None in clocks:
        raise InputError(
            f"Some of the signals have times and some have none, so they cannot be lined up. Give {option('time')}, "
            "or 'none' to pair them row by row."
        )
    scaled = distinct
    if distinct and distinct[0].bare and not named and request.sample_time:
        scale = _unit_of_bare(distinct[0], request, notes, doubts)
        scaled = [clock.counting(scale) if clock.bare and scale != 1 else clock for clock in distinct]
    common = dict(zip(distinct, synchronise(scaled, request.options, notes), strict=True))
    return [common[clock] if clock else None for clock in clocks]


def _unit_of_bare(clock: Clock, request: Request, notes: list[str], doubts: list[str]) -> float:
    """The seconds in one unit of a time column that was only found, has no unit, and meets a sample time.

    The column may just count rows, and the sample time then says how far apart those are.
    """
    assert request.sample_time
    rises = np.diff(np.unique(clock.seconds[:SAMPLE]))
    step = find_pace(rises[rises > 0]).step if np.any(rises > 0) else request.sample_time
    scale = request.sample_time / step
    if abs(scale - 1) < SAME_RATE or (not request.fitting and (step != 1 or request.time)):
        return 1.0
    if scale > 1 and step != 1:
        raise InputError(
            f"Column {clock.label!r} has no unit and rises by {step:g} a row, and the sample time is "
            f"{request.sample_time:g} s. Give {option('time', clock.label)} to resample from seconds, or "
            f"{option('time', 'none')} if that is the time between the rows."
        )
    said = f"Column {clock.label!r} has no unit, so its rows were taken to be {request.sample_time:g} s apart"
    if request.fitting:
        notes.append(f"{said}, as given. {option('time', clock.label)} would read it as seconds, and resample.")
    else:
        doubts.append(f"{said}, as the model's are. The result is wrong if they are not; give {option('time_unit')}.")
        notes.append(doubts[-1])
    return scale


def _bare_note(clock: Clock, step: float) -> str:
    return (
        f"Rows are {step:g} s apart, if {clock.label!r} is in seconds. It gives no unit: "
        f"{option('time_unit')} sets another, such as ms or us."
    )


def in_series(
    names: Sequence[str], clocks: Sequence[Clock | None], values: Sequence[Array], request: Request, notes: list[str]
) -> list[list[Series]]:
    """For each run of the clock, the series of each signal."""
    _check_lengths(names, clocks, values)
    if clocks[0] is None:
        first = (request.options.rows or [0])[0] or 0
        rows = np.arange(first, first + len(values[0]), dtype=float)
        return [[Series.of_rows(name, rows, each) for name, each in zip(names, values, strict=True)]]
    runs: dict[int, list[Series]] = {}
    for t, members in _by_times([clock.seconds for clock in clocks if clock]):
        for run_t, columns in _ordered(t, [values[i] for i in members], notes):
            for i, column in zip(members, columns, strict=True):
                runs.setdefault(i, []).append(Series.of_rows(names[i], run_t, column))
    if len({len(each) for each in runs.values()}) > 1:
        counts = {names[i]: len(each) - 1 for i, each in runs.items()}
        raise InputError(f"The signals' clocks are set back unequally often: {counts}. Save each run in its own file.")
    return [list(run) for run in zip(*(runs[i] for i in range(len(names))), strict=True)]


def _check_lengths(names: Sequence[str], clocks: Sequence[Clock | None], values: Sequence[Array]) -> None:
    """Without a time column, only their lengths show that signals are of one experiment."""
    if any(clock and clock.label for clock in clocks):
        return
    lengths = {name: len(each) for name, each in zip(names, values, strict=True)}
    spans = [clock.seconds[-1] - clock.seconds[0] for clock in clocks if clock]
    if min(spans) < SAME_SPAN * max(spans) if spans else len(set(lengths.values())) > 1:
        raise InputError(f"The signals differ in length and have no times: {lengths}. Choose those of one experiment.")


def _by_times(times: Sequence[Array]) -> list[tuple[Array, list[int]]]:
    """Each distinct array of times, with the signals that have it."""
    groups: list[tuple[Array, list[int]]] = []
    for i, t in enumerate(times):
        same = (members for known, members in groups if known is t or np.array_equal(known, t))
        if (members := next(same, None)) is None:
            groups.append((t, [i]))
        else:
            members.append(i)
    return groups


def _ordered(t: Array, values: list[Array], notes: list[str]) -> list[tuple[Array, Sequence[Array]]]:
    if np.all(t[1:] > t[:-1]) and not np.isnan(t[0]):
        return [(t, values)]
    # A clock of its own ends where its signal does, and the cells below it are empty.
    filled = functools.reduce(np.logical_or, (~np.isnan(each) for each in (t, *values)))
    runs = in_order(TimedRows(t, np.column_stack(values)).take(filled), notes)
    return [(run.t, list(np.ascontiguousarray(run.values.T))) for run in runs]


def rules_for(clock: Clock | None, request: Request) -> Rules:
    options = request.options
    ends = {name: getattr(options, name) for name in ("start", "stop") if getattr(options, name) is not None}
    if clock is None:
        for name in ends:
            raise InputError(f"{option(name)} needs a time column, and there is none. Give {option('rows')}.")
        return Rules(False, request.fitting, request.sample_time, options.max_gap)
    seconds = {name: clock.seconds_at(time, name) for name, time in ends.items()}
    return Rules(True, request.fitting, request.sample_time, options.max_gap, **seconds)


def _why_empty(clock: Clock | None, request: Request) -> str:
    if clock and (request.options.start is not None or request.options.stop is not None):
        first, last = clock.stamps(np.array([np.nanmin(clock.seconds), np.nanmax(clock.seconds)]))
        return f"No row lies from {option('start')} to {option('stop')}. The log runs from {first} to {last}."
    return (
        "At no time are all the inputs known and an output measured. Check that the signals' times overlap, "
        f"leave some out, or raise {option('max_gap')}."
    )
