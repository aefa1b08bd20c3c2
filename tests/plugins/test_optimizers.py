import tracemalloc
from types import SimpleNamespace

import cmaes
import numpy as np
import pytest
from scipy import stats
from threadpoolctl import threadpool_limits

import neuroevo as ne
from neuroevo import registry, testing
from neuroevo_plugins.optimizers.cma import CMAES, FULL_COVARIANCE_GENES, PENALTY
from neuroevo_plugins.optimizers.qiea import QIEA

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

MANY = FULL_COVARIANCE_GENES + 1
CASES = {
    "qiea": ("qiea", 5, {}),
    "one-fifth": ("qiea", 5, {"width_rule": "one-fifth", "update_every": 1}),
    "cmaes": ("cmaes", 5, {}),
    "separable": ("cmaes", MANY, {}),
    "random": ("random", 5, {}),
}


def build(case, population=12):
    name, genes, options = CASES[case]
    return registry.find("optimizer", name)(genes, population, **options)


def sphere(x):
    return np.square(x - 0.3).sum(axis=-1)


def run(optimizer, cost, generations, first=0):
    """The last generation's candidates."""
    for generation in range(first, first + generations):
        rng = np.random.default_rng(generation)
        candidates = optimizer.ask(rng)
        assert candidates.min() >= 0 and candidates.max() <= 1
        optimizer.tell(candidates, cost(candidates), rng)
    return candidates


@pytest.mark.parametrize(
    ("case", "generations", "below"),
    [("qiea", 100, 1e-4), ("one-fifth", 100, 1e-2), ("cmaes", 100, 1e-10), ("separable", 600, 1e-4)],
)
def test_it_finds_the_minimum(case, generations, below):
    assert sphere(run(build(case, 30), sphere, generations)).min() < below


def test_cmaes_does_not_stall_between_the_mirror_images_of_a_minimum():
    for start in np.linspace(0, 1, 11):
        assert sphere(run(CMAES(6, 60, start=[start] * 6), sphere, 40)).min() < 1e-5


def test_cmaes_finds_a_minimum_on_the_faces_of_the_cube():
    target = np.array([0, 1, 0.5, 0, 1])
    last = run(build("cmaes"), lambda x: np.square(x - 1.2 * target + 0.1).sum(axis=1), 200)
    np.testing.assert_allclose(last[0], target, atol=1e-3)


@pytest.mark.parametrize("case", CASES)
def test_it_passes_the_checks_for_plugins(case):
    name, genes, options = CASES[case]
    testing.check_optimizer(name, genes, **options)


@pytest.mark.parametrize(
    "cost",
    [
        sphere,
        lambda x: x[:, 0],
        lambda x: np.zeros(len(x)),
        lambda x: np.full(len(x), np.inf),
        lambda x: np.where(x[:, 0] < 0.5, np.inf, sphere(x)),
        lambda x: np.sin(1e9 * x.sum(axis=1)),
    ],
    ids=["converged", "one gene counts", "flat", "all fail", "half fail", "noise"],
)
@pytest.mark.parametrize("case", [case for case in CASES if case != "random"])
def test_a_long_run_stays_finite(case, cost):
    optimizer = build(case, population=6)
    run(optimizer, cost, 1000)
    state = optimizer.get_state()
    assert all(np.isfinite(array).all() for name, array in state.items() if name != "elite_values")


@pytest.mark.parametrize("genes", [1, 2, MANY])
@pytest.mark.parametrize(("kind", "population"), [(QIEA, 1), (QIEA, 2), (CMAES, 2), (CMAES, 3), (CMAES, 4)])
def test_tiny_populations_work(kind, population, genes):
    assert run(kind(genes, population), sphere, 200).shape == (population, genes)


@pytest.mark.parametrize("kind", [QIEA, CMAES])
def test_memory_is_a_few_copies_of_the_population(kind):
    genes, population = 20_000, 75
    tracemalloc.start()
    run(kind(genes, population), lambda x: x[:, 0], 6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 8 * genes * population


@pytest.mark.parametrize("genes", [FULL_COVARIANCE_GENES, 30_000])
def test_cmaes_does_not_depend_on_the_blas_threads(genes):
    with threadpool_limits(1):
        expected = run(CMAES(genes, 8), sphere, 4)
    with threadpool_limits(2):
        np.testing.assert_array_equal(run(CMAES(genes, 8), sphere, 4), expected)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (QIEA, {"quantum": 0}),
        (QIEA, {"crossover": 1.5}),
        (QIEA, {"update_share": float("nan")}),
        (QIEA, {"update_every": 2.5}),
        (QIEA, {"width_rule": "fifth"}),
        (CMAES, {"sigma": 0}),
        (CMAES, {"sigma": "0.3"}),
        (CMAES, {"start": [0.5]}),
        (CMAES, {"start": [0.5, 2]}),
        (CMAES, {"population": 1}),
    ],
)
def test_a_bad_option_is_named(kind, options):
    with pytest.raises(ne.InputError, match=f"{next(iter(options))} .*must"):
        kind(**{"genes": 2, "population": 6} | options)


def plain_qiea(genes, population, generations, quantum, crossover, update_share, update_every, width_rule):
    """What the thesis' figure 17 evaluates, gene by gene, with the draws in the optimizer's order."""
    centres, widths = np.full((quantum, genes), 0.5), np.ones((quantum, genes))
    elites = []
    for t in range(1, generations + 1):
        rng = np.random.default_rng(t - 1)
        blend = rng.random()
        if t == 1:
            children = rng.random((population, genes))
        else:
            parents = [elites[i] for i in rng.integers(population, size=population)]
            mates = rng.integers(population, size=population)
            children = np.array(parents)
            for mate in sorted(set(mates)):
                pulse = zip(centres[mate % quantum], widths[mate % quantum], strict=True)
                observed = [rng.random(dtype="f4") * width + centre - width / 2 for centre, width in pulse]
                for i in np.flatnonzero(mates == mate):
                    for j in range(genes):
                        if rng.random(dtype="f4") < crossover:
                            children[i, j] += blend * (min(max(observed[j], 0), 1) - children[i, j])
        yield children
        elites = sorted([*elites, *children], key=sphere)[:population]
        if t % update_every:
            continue
        dealt = rng.permutation(quantum)
        for q in rng.permutation(quantum)[: round(update_share * quantum)]:
            for j in range(genes):
                column = [elite[j] for elite in elites]
                centres[q, j] += blend * (column[dealt[q]] - centres[q, j])
                if width_rule == "spread":
                    widths[q, j] += blend * (max(column) - min(column) - widths[q, j])
        if width_rule == "one-fifth" and t > 1:
            rate, delta = np.mean(sphere(children) < sphere(np.array(parents))), 1 - rng.random()
            if rate < 1 / 5:
                widths = widths * delta
            elif rate > 1 / 5:
                widths = np.minimum(widths / delta, 1)


@pytest.mark.parametrize("width_rule", ["spread", "one-fifth"])
@pytest.mark.parametrize(("quantum", "update_every"), [(5, 5), (4, 1), (10, 2)])
def test_qiea_follows_the_thesis(width_rule, quantum, update_every):
    options = {"quantum": quantum, "update_every": update_every, "width_rule": width_rule}
    options |= {"crossover": 0.6, "update_share": 0.7}
    optimizer = QIEA(7, 10, **options)
    for generation, expected in enumerate(plain_qiea(7, 10, 30, **options)):
        np.testing.assert_allclose(run(optimizer, sphere, 1, first=generation), expected, atol=1e-12)


def test_qiea_has_no_more_quantum_individuals_than_classical_ones():
    np.testing.assert_array_equal(*(run(QIEA(3, 4, quantum=quantum), sphere, 12) for quantum in (4, 25)))


def mirrored(points):
    return np.abs((points + 1) % 2 - 1)


@pytest.mark.parametrize("sigma", [0.3, 1e-5], ids=["mirrored", "growing"])
def test_cmaes_equals_the_package_on_a_mirrored_cost(sigma):
    genes, size, start = 4, 14, np.linspace(0, 1, 4)
    ours, theirs = CMAES(genes, size, sigma=sigma, start=start), cmaes.CMA(start, sigma, population_size=size)
    for generation in range(25):
        candidates = run(ours, sphere, 1, first=generation)
        theirs.reseed_rng(np.random.default_rng(generation).integers(2**32))
        points = np.array([theirs.ask() for _ in range(size)])
        np.testing.assert_allclose(candidates, mirrored(points), atol=1e-8)
        outside = np.linalg.norm(points - points.clip(0, 1), axis=1)
        costs = stats.rankdata(sphere(candidates)) / size + PENALTY * outside**2 / genes**0.5
        theirs.tell(list(zip(points, costs, strict=True)))


@pytest.mark.parametrize("sigma", [0.3, 1e-5], ids=["mirrored", "growing"])
def test_the_separable_strategy_equals_the_package_s(sigma):
    size, start = 80, np.linspace(0, 1, MANY)
    ours, theirs = CMAES(MANY, size, sigma=sigma, start=start), cmaes.SepCMA(start.copy(), sigma, population_size=size)
    for generation in range(25):
        candidates = run(ours, sphere, 1, first=generation)
        draws = iter(ours.strategy.draws.astype(float))
        theirs._rng = SimpleNamespace(randn=lambda _, draws=draws: next(draws))
        points = np.array([theirs.ask() for _ in range(size)])
        np.testing.assert_allclose(candidates, mirrored(points), atol=1e-8)
        theirs.tell(list(zip(points, sphere(candidates), strict=True)))


def test_cmaes_starts_at_a_uniform_mean():
    first = CMAES(2000, 2, sigma=1e-6).ask(np.random.default_rng(0))
    np.testing.assert_allclose(first[0], first[1], atol=1e-4)
    assert stats.kstest(first[0], "uniform").pvalue > 0.01


def test_cmaes_widens_its_search_until_it_leaves_a_region_that_fails():
    optimizer = CMAES(2, 8, sigma=1e-3, start=[0.9, 0.9])
    last = run(optimizer, lambda x: np.where(x[:, 0] > 0.5, np.inf, sphere(x)), 100)
    assert sphere(last).min() < 1e-6
