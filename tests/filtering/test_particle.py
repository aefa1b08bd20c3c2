import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import neuroevo as ne
from neuroevo.filtering import (
    CollapseError,
    Crossover,
    Differential,
    GeneticParticleFilter,
    Imitation,
    LinearGaussian,
    Mutation,
    NonlinearGrowth,
    StochasticVolatility,
)

pytestmark = pytest.mark.filterwarnings("error")

LEVEL = LinearGaussian(0.9, 1, 1, 1, 0, 2)
FOUR = LinearGaussian(
    A=[[0.9, 0.2, 0, 0], [-0.1, 0.8, 0, 0], [0, 0, 0.7, 0.3], [0.1, 0, 0, 0.6]],
    C=[[1, 0, 0.5, 0], [0, 0, 1, -1]],
    Q=0.2 * np.eye(4) + 0.1,
    R=[[1, 0.4], [0.4, 0.8]],
    mean0=[1, 0, -1, 0],
    cov0=np.eye(4) + 0.3,
)


def simulate(model, steps):
    rng, y = np.random.default_rng(0), []
    x = rng.multivariate_normal(model.mean0, model.cov0)
    for _ in range(steps):
        y.append(rng.multivariate_normal(model.C @ x, model.R))
        x = rng.multivariate_normal(model.A @ x, model.Q)
    return np.array(y)


def kalman(model, series):
    mean, cov, means, variances, total = model.mean0, model.cov0, [], [], 0
    for y in series:
        seen = ~np.isnan(y)
        if seen.any():
            C = model.C[seen]
            spread = C @ cov @ C.T + model.R[seen][:, seen]
            total += stats.multivariate_normal.logpdf(y[seen], C @ mean, spread)
            gain = cov @ C.T @ np.linalg.inv(spread)
            mean, cov = mean + gain @ (y[seen] - C @ mean), cov - gain @ C @ cov
        means.append(mean)
        variances.append(np.diag(cov))
        mean, cov = model.A @ mean, model.A @ cov @ model.A.T + model.Q
    return np.array(means), np.array(variances), total


def quadrature(grid, start, kernel, likelihoods):
    """The same as `kalman`, for one state on a grid. `kernel(t)` is (to, from)."""
    mass, means, variances, total, width = start, [], [], 0, grid[1] - grid[0]
    for t, likelihood in enumerate(likelihoods):
        mass = (kernel(t) @ mass if t else mass) * likelihood * width
        total += np.log(mass.sum())
        mass /= mass.sum()
        means.append([mass @ grid])
        variances.append([mass @ grid**2 - (mass @ grid) ** 2])
    return np.array(means), np.array(variances), total


def assert_exact(model, y, exact, particles=4000, repeats=12, **settings):
    """Means and log-likelihood are within the error between seeds, and variances within 5%."""
    mean, variance, log_likelihood = exact
    runs = [GeneticParticleFilter(model, particles, seed=seed, **settings).run(y) for seed in range(repeats)]
    means, totals = np.array([run.mean for run in runs]), [run.log_likelihood for run in runs]
    assert np.mean(((means.mean(axis=0) - mean) / stats.sem(means)) ** 2) < 2.5
    assert np.sqrt(np.mean((means - mean) ** 2 / variance)) < 0.1
    assert abs(np.mean(totals) - log_likelihood) < 4 * stats.sem(totals) < 0.6
    ratios = np.mean([run.variance for run in runs], axis=0) / variance
    np.testing.assert_allclose(ratios.mean(axis=0), 1, atol=0.02)
    assert np.quantile(np.abs(ratios - 1), 0.95) < 0.05
    return runs


def test_the_nile_against_kalman(data_dir):
    y = np.loadtxt(data_dir / "nile.csv", delimiter=",", skiprows=1)[:, 1:]
    model = LinearGaussian(1, 1, 1469.1, 15099, 1000, 1e5)
    assert_exact(model, y, kalman(model, y))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"moves": (), "resampling": "multinomial"},
        {"moves": (), "resampling": "roulette"},
        {"selection": "predictive", "sweeps": 2},
    ],
)
def test_four_states_with_gaps_against_kalman(settings):
    y = simulate(FOUR, 30)
    y[0] = y[10:13] = y[5:20:2, 0] = y[22, 1] = np.nan
    runs = assert_exact(FOUR, y, kalman(FOUR, y), **settings)
    assert not runs[0].log_likelihoods[10:13].any()


@pytest.mark.parametrize("selection", ["posterior", "predictive"])
@pytest.mark.parametrize("move", [Mutation(), Crossover(), Differential(), Imitation()])
def test_many_sweeps_of_each_move_keep_the_posterior(move, selection):
    y = simulate(LEVEL, 12)
    settings = {"moves": [move], "selection": selection, "sweeps": 4, "resample_below": 1}
    assert assert_exact(LEVEL, y, kalman(LEVEL, y), 2001, **settings)[0].acceptance > 0.15


def test_a_transition_that_works_in_place_gives_the_same_run():
    class InPlace(LinearGaussian):
        def transition(self, states, t, rng):
            states[:] = super().transition(states, t, rng)
            return states

    y, numbers = np.sin(np.arange(20)), (0.9, 1, 0.1, 0.2, 0, 1)
    runs = [GeneticParticleFilter(kind(*numbers), sweeps=3, seed=0).run(y) for kind in (InPlace, LinearGaussian)]
    np.testing.assert_allclose(runs[0].mean, runs[1].mean)


def test_global_selection_is_overconfident():
    y = simulate(LEVEL, 50)
    run = GeneticParticleFilter(LEVEL, 4000, selection="global", seed=0).run(y)
    mean, variance, _ = kalman(LEVEL, y)
    assert 0.4 < np.mean(run.variance / variance) < 0.8
    assert np.mean(np.abs(run.mean - mean)) < 0.3


def test_the_growth_model_against_quadrature():
    y, grid = np.array([0.3, 6.1, 12.0, 0.9, 4.4, 9.8, 1.5, 0.2]), np.linspace(-35, 35, 500)
    drift = grid / 2 + 25 * grid / (1 + grid**2)
    exact = quadrature(
        grid,
        stats.norm.pdf(grid, 0, 2),
        lambda t: stats.norm.pdf(grid[:, None], drift + 8 * np.cos(1.2 * (t - 1)), 10**0.5),
        stats.norm.pdf(y[:, None], grid**2 / 20, 2),
    )
    assert_exact(NonlinearGrowth(r=4), y, exact, 40_000)


def test_stochastic_volatility_against_quadrature():
    y, grid = (np.random.default_rng(0).normal(size=60) * np.repeat([0.3, 1.2, 0.6], 20), np.linspace(-8, 6, 300))
    y[7] = 0
    kernel = stats.norm.pdf(grid[:, None], -1 + 0.8 * (grid + 1), 0.6)
    likelihoods = stats.norm.pdf(y[:, None], 0, np.exp(grid / 2))
    exact = quadrature(grid, stats.norm.pdf(grid, -1, 1), lambda t: kernel, likelihoods)
    assert_exact(StochasticVolatility(-1, 0.8, 0.6), y, exact, resample_below=1)


def test_the_exchange_rate_likelihood_equals_the_particles_packages(data_dir):
    particles = pytest.importorskip("particles")
    models = pytest.importorskip("particles.state_space_models")
    y, theirs = np.loadtxt(data_dir / "sv.dat"), []
    np.random.seed(0)  # noqa: NPY002
    for _ in range(8):
        run = particles.SMC(fk=models.Bootstrap(ssm=models.StochVol(mu=-1, rho=0.97, sigma=0.17), data=y), N=4000)
        run.run()
        theirs.append(run.logLt)
    model = StochasticVolatility(-1, 0.97, 0.17)
    ours = [GeneticParticleFilter(model, 4000, seed=seed).run(y).log_likelihood for seed in range(8)]
    assert abs(np.mean(ours) - np.mean(theirs)) < 3 * np.hypot(stats.sem(ours), stats.sem(theirs)) < 0.6


def test_singular_noise_runs_without_moves():
    model = LinearGaussian([[1, 1], [0, 1]], [1, 0], [[0.025, 0.05], [0.05, 0.1]], 1, [0, 0], np.eye(2))
    y = simulate(model, 20)
    assert np.isnan(assert_exact(model, y, kalman(model, y))[0].acceptance)
    with pytest.raises(ne.InputError, match=r"singular.*moves=\(\)"):
        GeneticParticleFilter(model, moves=[Mutation()])


def user_model(**changes):
    """LEVEL in plain NumPy, without a density, and with 39 more states that only remember its past."""

    def transition(x, t, rng):
        return np.column_stack([0.9 * x[:, 0] + rng.normal(size=len(x)), x[:, :-1]])

    methods = {
        "initial": lambda count, rng: rng.normal(0, 2**0.5, (count, 40)),
        "transition": transition,
        "log_likelihood": lambda x, y, t: stats.norm.logpdf(y[0], x[:, 0]),
    }
    return SimpleNamespace(**methods | changes)


def test_a_users_model_gives_the_quantiles_of_a_summary():
    y, levels = simulate(LEVEL, 15), np.array([0.05, 0.5, 0.95])
    mean, variance, _ = exact = kalman(LEVEL, y)
    runs = assert_exact(user_model(), y, exact, quantiles=levels, summary=lambda x: x[:, :1])
    expected = stats.norm.ppf(levels, mean, np.sqrt(variance))[:, :, None]
    np.testing.assert_allclose(np.mean([run.quantiles for run in runs], axis=0), expected, atol=0.08)


def test_a_diverged_particle_is_left_out():
    model = user_model(
        transition=lambda x, t, rng: np.where(x[:, :1] > 2, np.inf, x),
        log_likelihood=lambda x, y, t: -(x[:, 0] ** 2) / 50,
    )
    run = GeneticParticleFilter(model, quantiles=[1], seed=0).run([0, 0, np.nan])
    assert np.isfinite([run.mean, run.variance, run.quantiles[:, 0]]).all()


def test_stepping_equals_running_and_a_run_repeats():
    y = simulate(FOUR, 10)
    y[3] = np.nan
    live = GeneticParticleFilter(FOUR, 200, quantiles=0.5, seed=1)
    steps = [live.step(None if t == 3 else row) for t, row in enumerate(y)]
    np.testing.assert_allclose(live.weights @ live.states, steps[-1].mean)
    run = live.run(np.ma.masked_equal(np.nan_to_num(y, nan=99), 99))
    for name in "mean", "variance", "quantiles", "ess":
        np.testing.assert_array_equal([getattr(step, name) for step in steps], getattr(run, name))
    assert sum(step.log_likelihood for step in steps) == pytest.approx(run.log_likelihood)


@pytest.mark.parametrize("settings", [{}, {"moves": ()}, {"selection": "predictive"}, {"selection": "global"}])
def test_an_outlier_is_reported_and_survived(settings):
    y = simulate(LEVEL, 40)
    y[7] = 1e6
    with pytest.warns(ne.NeuroevoWarning, match="step 7"):
        run = GeneticParticleFilter(LEVEL, seed=0, **settings).run(y)
    assert run.collapses[0] == 7
    assert np.isfinite([run.mean, run.variance]).all() and np.isfinite(run.log_likelihood)
    assert abs(run.mean[-1, 0] - kalman(LEVEL, y[20:])[0][-1, 0]) < 1


def test_moves_rebuild_a_collapsed_population():
    model, y = (
        LinearGaussian(np.eye(3), np.eye(3), np.eye(3), 1e-4 * np.eye(3), [0, 0, 0], np.eye(3)),
        np.ones((1, 3)),
    )
    with pytest.warns(ne.NeuroevoWarning):
        run = GeneticParticleFilter(model, sweeps=200, seed=0).run(y)
    np.testing.assert_allclose(run.mean, 1, atol=0.003)
    np.testing.assert_allclose(run.variance, 1e-4, rtol=0.2)


def test_an_impossible_observation_names_its_step_and_can_be_skipped():
    live, skipping = (GeneticParticleFilter(LEVEL, moves=(), seed=0) for _ in range(2))
    for each in live, skipping:
        each.run([0.1, 0.2])
    with pytest.raises(CollapseError, match="step 2") as caught:
        live.step(1e200)
    skipping.step(None)
    assert caught.value.step == 2
    np.testing.assert_array_equal(live.step(0.3).mean, skipping.step(0.3).mean)


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({"particles": 1e3}, [0], "particles must be a whole"),
        ({"selection": "local"}, [0], "posterior"),
        ({"resampling": "stratified"}, [0], "universal"),
        ({"moves": [Mutation]}, [0], "not a move"),
        ({"quantiles": [5, 95]}, [0], "quantile"),
        ({"seed": -1}, [0], "seed"),
        ({"summary": lambda x: x[:, 0]}, [0], "summary returned shape"),
        ({}, [], "shape"),
        ({}, ["a"], "numbers"),
        ({}, [[1, 2]], "observes 1"),
        ({}, [0, np.inf], "step 1 is infinite"),
        ({"model": NonlinearGrowth}, [0], "instance"),
        ({"model": user_model(), "moves": [Mutation()]}, [0], "log_transition"),
        ({"model": user_model(log_transition=None)}, [0], "log_initial"),
        ({"model": user_model(initial=lambda n, rng: np.zeros(n))}, [0], "initial returned shape"),
        ({"model": user_model(transition=lambda x, t, rng: x[:, :2])}, [0, 0], "keep their shape"),
        ({"model": user_model(log_likelihood=lambda x, y, t: x)}, [0], "sum over axis=1"),
        ({"model": user_model(log_likelihood=lambda x, y, t: np.log(x[:, 0]))}, [0], "NaN or .inf at step 0"),
    ],
)
def test_bad_input_is_explained(settings, y, message):
    with warnings.catch_warnings(action="ignore"), pytest.raises(ne.InputError, match=message):
        GeneticParticleFilter(**{"model": LEVEL, "seed": 0} | settings).run(y)


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (LinearGaussian, ([[1, 2]], 1, 1, 1, 0, 1), "A has shape"),
        (LinearGaussian, (np.eye(2), [1, 0], 1, 1, [0, 0], np.eye(2)), "Q has shape"),
        (LinearGaussian, (1, 1, -1, 1, 0, 1), "Q is no covariance"),
        (LinearGaussian, (1, 1, 1, 0, 0, 1), "R is singular"),
        (LinearGaussian, (1, 1, 1, 1, np.nan, 1), "mean0 holds NaN"),
        (StochasticVolatility, (0, 1, 0.1), "phi"),
        (StochasticVolatility, (0, 0.9, 0), "sigma"),
        (NonlinearGrowth, (-1,), "q must"),
    ],
)
def test_a_bad_model_is_explained(kind, arguments, message):
    with pytest.raises(ne.InputError, match=message):
        kind(*arguments)
