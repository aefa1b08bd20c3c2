"""The parts of the benchmark that compare us with other software."""

import itertools
import statistics
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import peers
from measuring import TOLERANCE, Row, difference, plant, settings, stage1, target, timed

import neuroevo as ne

OUR_SECONDS, PEER_SECONDS = 3.0, 0.7
SHAPES = {"dryer": 24, "robot-arm": 80, "exchanger": 200, "cstr": 120, "steam-generator": 300, "silverbox": 400}
RANDOM_SHAPES = 6


class Shape(NamedTuple):
    data: ne.Dataset
    units: int
    density: tuple[float, float]


def _random_shapes(seed: int) -> Iterator[Shape]:
    rng = np.random.default_rng(seed)
    for density in np.resize([0.1, 1.0, 0.4], RANDOM_SHAPES).tolist():
        units = int(np.exp(rng.uniform(np.log(20), np.log(350)))) | 1
        train, validation = (int(units * rng.uniform(*bounds)) for bounds in ((6, 25), (3, 12)))
        yield Shape(plant(rng, train, validation, *rng.integers(1, 5, 2).tolist()), units, (density, density))


def _compare(shape: Shape) -> tuple[float, Row]:
    """Our lead over the fastest peer, and the times behind it."""
    work, units, density = peers.Work(shape.data), shape.units, statistics.mean(shape.density)
    each = timed(peers.ours, work, peers.draw(work, units, density, 0))[0]
    # The thesis' ten networks a trial and generations of 50, cut down where they would take too long.
    wanted = OUR_SECONDS / each
    networks = int(np.clip(wanted // 100, 1, 10))
    population = int(np.clip(wanted // networks, 6, 50))
    budget = {
        "networks": networks,
        "population": population,
        "generations": max(round(wanted / networks / population), 1),
    }
    seconds, trials = stage1(shape.data, space={"units": units, "density": shape.density}, **budget)
    our_time, times, worst = seconds / len(trials) / networks, {}, 0.0
    for name, peer in peers.PEERS.items():
        spent: list[float] = []
        while sum(spent) < PEER_SECONDS:
            drawing, network = timed(peers.draw, work, units, density, len(spent))
            seconds, rmse = timed(peer, work, network)
            spent.append(drawing + seconds)
            worst = max(worst, difference(f"{name} at {units} units", peers.ours(work, network), rmse))
        times[name] = statistics.median(spent)
    lead = min(times.values()) / our_time
    return lead, {
        "Data": shape.data.name if shape.data.name in SHAPES else f"random, density {density:g}",
        "Units": str(units),
        "Rows": f"{len(work.u):,} + {len(work.u_free):,}",
        "In, out": f"{work.u.shape[1]}, {work.y.shape[1]}",
        **{f"{name}, ms": f"{1e3 * seconds:,.2f}" for name, seconds in (times | {"neuroevo": our_time}).items()},
        "Lead": f"{lead:.1f}×",
        "RMSE differs by": f"{worst:.0e}",
    }


def evaluations(seed: int) -> Iterator[Row]:
    """Stage-1 evaluations a second, against the fastest peer of each shape."""
    small = peers.Work(plant(np.random.default_rng(0), 100, 50))
    for peer in peers.PEERS.values():  # Nobody pays for compiling.
        peer(small, peers.draw(small, 10, 1.0, 0))
    groups = {
        "six fixed shapes": (Shape(ne.load_dataset(name), units, (0.1, 1.0)) for name, units in SHAPES.items()),
        f"random shapes of seed {seed}": _random_shapes(seed),
    }
    for group, shapes in groups.items():
        leads = []
        for lead, row in map(_compare, shapes):
            leads.append(lead)
            yield row
        mean = statistics.geometric_mean(leads)
        yield target(f"Stage 1 against the fastest peer, {group}: geometric mean", f"{mean:.1f}×", "10×", mean >= 10)
        yield target(f"Stage 1 against the fastest peer, {group}: least", f"{min(leads):.1f}×", "4×", min(leads) >= 4)


def agreement(seed: int) -> Iterator[Row]:
    """Reservoirs that forget slowly, on a record long enough to be run in chunks."""
    work = peers.Work(plant(np.random.default_rng(seed), 4_000, 2_000, 2, 2))
    worst = 0.0
    for index, (radius, leak) in enumerate(itertools.product((0.5, 0.99, 1.0), (0.1, 1.0))):
        network = peers.draw(work, 60, 0.5, seed + index, radius, leak)
        what = f"radius {radius} and leak rate {leak}"
        worst = max(worst, difference(what, peers.ours(work, network), peers.numpy_loop(work, network)))
    yield target(
        "RMSE against the NumPy loop, down to leak rate 0.1 and up to radius 1",
        f"{worst:.0e}",
        f"{TOLERANCE:.0e}",
        True,
    )


def simulate(seed: int) -> Iterator[Row]:
    """`model.simulate` against ReservoirPy's run of the same network."""
    data = plant(np.random.default_rng(seed), 4_000, 10_000)
    work, record = peers.Work(data), data.records[0]
    past, free = slice(len(work.u)), slice(len(work.u), None)
    for units, wanted in ((50, 20), (400, 5)):
        network = peers.draw(work, units, 0.55, seed)
        model = _model(data, peers.member(network))
        esn = peers.fitted_reservoirpy(work, network)
        theirs, expected = timed(esn.run, work.u_free)
        y = model.simulate(record.u[free], history=(record.u[past], record.y[past]))
        difference(f"simulate at {units} units", work.rmse(model.output_scaling.apply(y)), work.rmse(expected))
        ours = statistics.median(timed(model.simulate, record.u[free])[0] for _ in range(5))
        bare = timed(esn.reservoir.run, np.hstack([work.u_free, work.y_free]))[0]
        yield target(
            f"`model.simulate` against ReservoirPy's run, {units} units",
            f"{theirs / ours:.1f}× ({bare / ours:.1f}× its reservoir alone)",
            f"{wanted}×",
            theirs / ours >= wanted,
        )


def _model(data: ne.Dataset, member: ne.Member) -> ne.Model:
    """The model of a selector that always chooses `member`."""

    class Given:
        @ne.hookimpl
        def neuroevo_selectors(self) -> dict[str, object]:
            return {"given": lambda context: context.problem.train(member)}

    ne.register(Given())
    with settings(selector="given", space={"units": 2}, generations=1, population=2, networks=1) as options:
        return ne.identify(data, **options).model
