"""Read all signals of a log, for someone who has yet to choose among them."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.files.clock import Clock, synchronise
from neuroevo.data.log import Request, in_series, rules_for
from neuroevo.data.options import Options
from neuroevo.data.sampling import RawRecord
from neuroevo.data.series import FAILED, Series
from neuroevo.data.source import File, Place, Source, Time, naming
from neuroevo.data.timeline import find_records
from neuroevo.errors import InputError


@dataclass(frozen=True, eq=False)
class Logged:
    """One signal: a series for each run of its `clock`. `argument` is what chooses it on a command line."""

    name: str
    argument: str
    unit: str
    clock: Clock | None
    runs: list[Series]


@dataclass(frozen=True, eq=False)
class Survey:
    """The `signals` of some files, of which one may be the `output`, and why other columns are `unread`."""

    signals: list[Logged]
    output: Logged | None
    unread: dict[str, str]
    notes: list[str]
    request: Request

    def raw_records(self, signal: Logged) -> tuple[float, list[RawRecord]]:
        """The step and the records in which `signal` was logged."""
        rules = replace(rules_for(signal.clock, self.request), fitting=False)
        return find_records([[series] for series in signal.runs], 1, rules, [])

    def beside(self, output: Logged, raw_records: Sequence[RawRecord]) -> dict[Logged, Array]:
        """Each signal that can be lined up with `output`, as its last good value at each row of those `raw_records`."""
        runs: dict[int, list[Array]] = {}
        for raw in raw_records:
            # A stamp that is late by less than half a row still counts for that row.
            runs.setdefault(raw.run, []).append(raw.times(raw.step) + raw.step / 2)
        times = {run: np.concatenate(parts) for run, parts in runs.items()}
        searched: dict[int, np.ndarray] = {}

        def last_good(series: Series, times: Array) -> Array:
            good = series.values != FAILED
            if not good.all():
                return series.values[good][np.maximum(np.searchsorted(series.t[good], times) - 1, 0)]
            if id(series.t) not in searched:  # Most signals share their times.
                searched[id(series.t)] = np.maximum(np.searchsorted(series.t, times) - 1, 0)
            return series.values[searched[id(series.t)]]

        shifts = {signal.clock: self._shift(signal.clock, output.clock) for signal in self.signals}
        found = {}
        for signal in self.signals:
            shift = shifts[signal.clock]
            if shift is not None and _is_comparable(signal, output):
                found[signal] = np.concatenate([last_good(signal.runs[run], t - shift) for run, t in times.items()])
        return found

    def _shift(self, clock: Clock | None, reference: Clock | None) -> float | None:
        """The seconds from the origin of `reference` to that of `clock`, or None if they have no common time."""
        if clock is reference:
            return 0.0
        if clock is None or reference is None:
            return None
        # Both are in UTC already, if their zone is known.
        origins = [
            replace(c, seconds=np.zeros(1), zoned=c.offsets is not None, daily=False) for c in (reference, clock)
        ]
        with contextlib.suppress(InputError):
            first, second = synchronise(origins, Options(), [])
            return float(second.seconds[0] - first.seconds[0])
        return None


def _is_comparable(signal: Logged, output: Logged) -> bool:
    if len(signal.runs) != len(output.runs) or not all(np.any(series.values != FAILED) for series in signal.runs):
        return False
    return signal.clock is not None or len(signal.runs[0].rows) == len(output.runs[0].rows)


def survey(files: Sequence[File], output: str | None, time: Time, options: Options) -> Survey:
    """Every signal in `files`. Of signals with one name, the first file's counts."""
    wanted = [] if output is None else [output]
    request = Request([], wanted, time, None, options)
    signals: list[Logged] = []
    unread: dict[str, str] = {}
    notes: list[str] = []
    chosen = None
    with contextlib.ExitStack() as stack:
        sources = [Source(file, wanted, time, True, options, stack) for file in files]
        for source in sources:
            found = source.find(output) if output else []
            if len(found) > 1:
                raise InputError(f"{output!r} stands for {[place.name for place in found]}. Choose one as the output.")
            places = {(id(place.table), place.position): place for place in (*source.signals(), *found)}
            logged = _read(source, list(places.values()), len(sources) > 1, request, unread, notes)
            if found and found[0] not in logged:
                raise InputError(f"{source.path}: The output {output!r} cannot be read. {unread[found[0].name]}")
            chosen = chosen or (logged[found[0]] if found else None)
            known = {signal.name for signal in signals}
            signals += [signal for signal in logged.values() if signal.name not in known]
            notes += source.notes
        if output and chosen is None:
            raise sources[0].lacks(output)
    if not signals:
        raise InputError(f"{sources[0].path}: No column holds numbers. {' '.join(list(unread.values())[:1])}")
    return Survey(signals, chosen, unread, list(dict.fromkeys(notes)), request)


def _read(
    source: Source, places: list[Place], several: bool, request: Request, unread: dict[str, str], notes: list[str]
) -> dict[Place, Logged]:
    """A column that holds no numbers is no error here."""
    signals = source.read(places)
    groups: dict[object, dict[Place, Array]] = {}
    for place, signal in signals.items():
        try:
            values = signal.values()
        except InputError as error:
            unread[place.name] = str(error)
            continue
        if np.isfinite(values).any():
            groups.setdefault(signal.clock or len(values), {})[place] = values
        else:
            unread[place.name] = "There are no values."
    logged = {}
    for group in groups.values():
        clock = signals[next(iter(group))].clock
        try:
            clock = synchronise([clock], request.options, notes)[0] if clock else None
            runs = in_series(
                [place.name for place in group], [clock] * len(group), list(group.values()), request, notes
            )
        except InputError as error:
            unread |= {place.name: str(error) for place in group}
            continue
        with naming(source.path):
            rules = rules_for(clock, request)
        for place, own in zip(group, zip(*runs, strict=True), strict=True):
            if rules.limited:
                own = tuple(series.within(rules.start, rules.stop) for series in own)
            name, argument = _names(source, place, several)
            logged[place] = Logged(name, argument, signals[place].unit, clock, list(own))
    return {place: logged[place] for place in places if place in logged}


def _names(source: Source, place: Place, several: bool) -> tuple[str, str]:
    """What to show, and what to type. Among files of one signal each, a mere `Value` goes by the name of its file."""
    if several and place.name.lower() in ("value", "state") and len(source.signals()) == 1:
        return source.path.stem, source.path.stem
    if place.name.isprintable() and source.labels.count(place.label) == 1:
        return place.name, place.name
    return place.name, str(source.places.index(place._replace(name=place.label)) + 1)
