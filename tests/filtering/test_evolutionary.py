import numpy as np
import pytest
from scipy import stats
from scipy.stats import multivariate_normal

import neuroevo as ne
from neuroevo.filtering import RESAMPLERS, Crossover, Differential, EvolutionaryFilter, Imitation, Mutation, sweep

pytestmark = pytest.mark.filterwarnings("error")


def bowl(x):
    return -0.5 * (x**2).sum(axis=1)


def draw(log_density, bounds, generations=1500, **settings):
    run = EvolutionaryFilter(log_density, bounds, **{"seed": 0} | settings).run(generations)
    return run.samples[generations // 5 :].reshape(-1, len(bounds))


@pytest.mark.parametrize("population", [7, 250])
@pytest.mark.parametrize(
    "move", [Mutation(), Mutation(step=1), Crossover(), Crossover(gamma=0.3, step=1), Differential(), Imitation()]
)
def test_each_move_leaves_exact_samples_exact(move, population):
    def log_density(x, rows=None):
        return np.where(x[:, 0] > 0, -x[:, 0] - 0.5 * (x[:, 1] - x[:, 0]) ** 2, -np.inf)

    rng, accepted = np.random.default_rng(0), 0
    x = np.cumsum([rng.exponential(size=7000), rng.normal(size=7000)], axis=0).T.copy()
    for group in x.reshape(-1, population, 2):
        log_p = log_density(group)
        accepted += sum(sweep(group, log_p, log_density, [move], np.full(2, 1e-9), rng) for _ in range(10))
        np.testing.assert_array_equal(log_p, log_density(group))
    assert accepted > len(x) / 2
    assert min(stats.kstest(x[:, 0], "expon").pvalue, stats.kstest(x[:, 1] - x[:, 0], "norm").pvalue) > 0.001


@pytest.mark.parametrize("population", [50, 100], ids=["without imitation", "with"])
def test_a_correlated_gaussian(population):
    scales = np.logspace(-2, 1, 8)
    correlation = 0.9 ** np.abs(np.subtract.outer(range(8), range(8)))
    precision, bounds = np.linalg.inv(correlation), np.outer(scales, [-9, 12])
    x = draw(lambda x: -0.5 * (x / scales @ precision * x / scales).sum(axis=1), bounds, 4000, population=population)
    np.testing.assert_allclose((x / scales).mean(axis=0), 0, atol=0.05)
    np.testing.assert_allclose(np.cov((x / scales).T), correlation, atol=0.06)


def test_a_banana_from_wide_bounds():
    def banana(x):
        return -0.5 * x[:, 0] ** 2 - 2 * (x[:, 1] - x[:, 0] ** 2 + 1) ** 2

    # The far tips are seldom visited and weigh much in the variance, so one run's is rough.
    x = np.vstack([draw(banana, [(-6, 6), (-5, 35)], 3000, seed=seed) for seed in range(4)])
    np.testing.assert_allclose(x.mean(axis=0), 0, atol=0.05)
    np.testing.assert_allclose(x.var(axis=0), [1, 2.25], rtol=0.12)


@pytest.mark.parametrize("moves", [None, [Differential()]])
def test_two_modes_get_their_weights(moves):
    def log_density(x):
        return np.logaddexp(np.log(0.2 * 4) + bowl(2 * (x + 5)), np.log(0.8) + bowl(x - 5))

    assert np.mean(draw(log_density, [(-10, 10)] * 2, moves=moves)[:, 0] > 0) == pytest.approx(0.8, abs=0.02)


def test_a_noisy_unbiased_density_is_sampled_exactly():
    rng = np.random.default_rng(1)

    def estimate(x):
        deviation = 1.0 * (x[:, 0] > 0)
        return bowl(x) + rng.normal(-(deviation**2) / 2, deviation)

    assert stats.kstest(draw(estimate, [(-8, 8)])[:, 0], "norm").statistic < 0.015


def test_the_density_is_called_only_within_bounds_and_may_be_zero():
    def corner(x):
        assert len(x) and (x >= 0).all() and (x <= 1).all()
        return np.where(x.sum(axis=1) < 0.2, 0, -np.inf)

    np.testing.assert_allclose(draw(corner, [(0, 1)] * 2).mean(axis=0), 0.2 / 3, rtol=0.02)


@pytest.mark.parametrize("resampling", RESAMPLERS)
def test_global_selection_keeps_its_best_and_gathers_at_the_mode(resampling):
    run = EvolutionaryFilter(bowl, [(-3, 9)] * 3, selection="global", resampling=resampling, seed=0).run(200)
    assert (np.diff(run.log_densities.max(axis=1)) >= 0).all()
    assert np.abs(run.best).max() < 0.1 and run.samples[-50:].var() < 0.5
    assert run.best_log_density == bowl(run.best[None])[0] == run.log_densities.max()


def test_global_selection_goes_on_after_a_steep_cost_leaves_only_clones():
    run = EvolutionaryFilter(lambda x: 1e9 * bowl(x), [(-3, 9)] * 10, selection="global", seed=0).run(300)
    assert np.abs(run.best).max() < 1e-3


def test_a_seed_repeats_and_clones_spread_out():
    sampler, start = EvolutionaryFilter(bowl, [(-9, 9)] * 2, 40, seed=3), np.ones((40, 2))
    samples = sampler.run(600, start).samples
    np.testing.assert_array_equal(samples, sampler.run(600, start).samples)
    assert samples.shape == (600, 40, 2) and (start == 1).all()
    assert samples[300:].var() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("settings", "start", "message"),
    [
        ({"bounds": [0, 1]}, None, "bounds has shape"),
        ({"bounds": [(0, 1), (1, 0)]}, None, "gene 1"),
        ({"bounds": [(0, np.inf)]}, None, "finite"),
        ({"population": 3}, None, "population"),
        ({"moves": ()}, None, "Without a move"),
        ({"selection": "posterior"}, None, "local"),
        ({"log_density": 3}, None, "function"),
        ({"log_density": lambda x: 0.0}, None, "all rows at once"),
        ({"log_density": lambda x: np.full(len(x), np.nan)}, None, "returned nan"),
        ({"log_density": lambda x: np.full(len(x), -np.inf)}, None, "finite at only 0"),
        ({}, np.zeros((3, 1)), "start has shape"),
        ({}, [[0], [0], [2], [0]], "Row 2"),
    ],
)
def test_bad_input_is_explained(settings, start, message):
    with pytest.raises(ne.InputError, match=message):
        EvolutionaryFilter(**{"log_density": bowl, "bounds": [(0, 1)], "population": 4} | settings).run(1, start)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (Mutation, "step", 0),
        (Mutation, "rate", 2),
        (Crossover, "gamma", 2),
        (Differential, "jumps", -1),
        (Imitation, "bandwidth", 2),
    ],
)
def test_a_bad_move_is_explained(kind, name, value):
    with pytest.raises(ne.InputError, match=name):
        kind(**{name: value})


def test_a_scipy_density_may_give_a_scalar_for_one_row():
    run = EvolutionaryFilter(multivariate_normal([0, 0]).logpdf, [(-1, 1)] * 2, 6, seed=0).run(200)
    np.testing.assert_allclose(run.log_densities, multivariate_normal([0, 0]).logpdf(run.samples))


@pytest.mark.parametrize("population", [20, 100])
@pytest.mark.parametrize("seed", range(6))
def test_no_individual_stays_on_a_far_bump_without_mass(seed, population):
    def log_density(x):  # A unit Gaussian, and a bump with 8e-8 of the mass.
        return np.logaddexp(-0.5 * ((x - 1) ** 2).sum(axis=1), -15 - ((x + 7) ** 2).sum(axis=1))

    samples = EvolutionaryFilter(log_density, [(-10, 10)] * 4, population, seed=seed).run(600).samples[100:]
    assert samples.mean(axis=2).min() > -3
    assert samples.std() == pytest.approx(1, abs=0.1)
