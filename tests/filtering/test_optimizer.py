import numpy as np
import optuna
import pytest

import neuroevo as ne
from neuroevo import testing
from neuroevo_plugins.optimizers.evolutionary_filter import EvolutionaryOptimizer

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def bowl(x):
    return ((x - 0.8) ** 2).mean(axis=1)


def lowest(optimizer, cost, generations):
    """The lowest cost of each of `generations`."""
    found = []
    for rng in map(np.random.default_rng, generations):
        x = optimizer.ask(rng)
        assert x.min() >= 0 and x.max() <= 1
        found.append((values := cost(x)).min())
        optimizer.tell(x, values, rng)
        assert optimizer.costs.min() <= min(found)
    return found


@pytest.mark.parametrize(("genes", "below"), [(6, 1e-10), (500, 0.06)])
def test_it_descends(genes, below):
    assert min(lowest(EvolutionaryOptimizer(genes, 30), bowl, range(150))) < below


def test_the_units_of_the_cost_do_not_matter():
    small, large = (lowest(EvolutionaryOptimizer(4, 10), lambda x, k=k: k * bowl(x), range(20)) for k in (1, 2**30))
    np.testing.assert_array_equal(np.array(small) * 2**30, large)


def test_it_finds_the_corner_where_the_cost_is_finite():
    found = lowest(EvolutionaryOptimizer(2, 8), lambda x: np.where(x.min(axis=1) > 0.9, bowl(x), np.inf), range(150))
    assert found[0] == np.inf and min(found) == pytest.approx(0.01, abs=1e-4)


@pytest.mark.parametrize("population", [1, 2, 5])
@pytest.mark.parametrize("cost", [lambda x: 0 * x[:, 0], lambda x: 1e308 * (2 * x[:, 0] - 1)], ids=["flat", "vast"])
def test_odd_costs_leave_the_state_finite(cost, population):
    optimizer = EvolutionaryOptimizer(3, population)
    lowest(optimizer, cost, range(200))
    assert all(np.isfinite(array).all() for array in optimizer.get_state().values())


@pytest.mark.parametrize("genes", [5, 2_000])
def test_it_passes_the_checks_for_plugins(genes):
    testing.check_optimizer("evolutionary-filter", genes, population=6)


def test_it_is_an_optuna_sampler():
    study = optuna.create_study(sampler=ne.Sampler("evolutionary-filter", population=10, seed=0))
    study.optimize(lambda trial: sum((trial.suggest_float(name, -5, 5) - 1) ** 2 for name in "xy"), n_trials=300)
    assert study.best_value < 1e-3


@pytest.mark.parametrize("options", [{"temperature": 2}, {"moves": ()}])
def test_a_bad_option_is_named(options):
    with pytest.raises(ne.InputError, match=next(iter(options))):
        EvolutionaryOptimizer(2, 6, **options)
