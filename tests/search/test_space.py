import pickle
from collections import Counter

import numpy as np
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

import neuroevo as ne
from neuroevo.search.space import Space

DISTRIBUTIONS = {
    "float": FloatDistribution(-2, 3),
    "log": FloatDistribution(1e-4, 1, log=True),
    "stepped": FloatDistribution(-0.3, 0.7, step=0.1),
    "int": IntDistribution(-3, 9, step=3),
    "log int": IntDistribution(1, 500, log=True),
    "choice": CategoricalDistribution(["a", None, 2.5]),
    "one float": FloatDistribution(0.1, 0.1, log=True),
    "one int": IntDistribution(7, 7),
    "one choice": CategoricalDistribution([True]),
}
SPACE = Space(DISTRIBUTIONS)


def test_every_gene_gives_a_plain_value_in_range_that_survives_a_round_trip():
    for gene in np.linspace(0, 1, 101):
        params = SPACE.decode(np.full(len(SPACE), gene))
        for name, distribution in DISTRIBUTIONS.items():
            assert distribution._contains(distribution.to_internal_repr(params[name]))
        types = [type(value) for name, value in params.items() if name != "choice"]
        assert types == [float, float, float, int, int, float, int, bool]
        assert SPACE.decode(SPACE.encode(params)) == pytest.approx(params)


@pytest.mark.parametrize(("gene", "end"), [(0.0, "low"), (1.0, "high")])
def test_the_faces_of_the_cube_are_the_ends_of_the_ranges(gene, end):
    params = SPACE.decode(np.full(len(SPACE), gene))
    for name in ["float", "log", "stepped", "int", "log int"]:
        assert params[name] == pytest.approx(getattr(DISTRIBUTIONS[name], end))


@pytest.mark.parametrize(("name", "values"), [("stepped", 11), ("int", 5), ("choice", 3)])
def test_discrete_values_are_equally_likely(name, values):
    genes = (np.arange(10 * values) + 0.5) / (10 * values)
    counts = Counter(SPACE.decode(np.full(len(SPACE), gene))[name] for gene in genes)
    assert list(counts.values()) == [10] * values


def test_a_log_range_has_its_geometric_mean_in_the_middle():
    assert SPACE.decode(np.full(len(SPACE), 0.5))["log"] == pytest.approx(1e-2)


def test_a_value_out_of_range_is_encoded_as_the_nearest_end():
    space = Space({name: DISTRIBUTIONS[name] for name in ["float", "log"]})
    assert space.encode({"float": 10, "log": 0, "other": 1}).tolist() == [1, 0]


def test_a_space_can_be_sent_to_a_worker():
    genes = np.linspace(0, 1, len(SPACE))
    assert pickle.loads(pickle.dumps(SPACE)).decode(genes) == SPACE.decode(genes)


def test_a_range_that_is_no_distribution_is_named():
    with pytest.raises(ne.InputError, match=r"'units' is \(10, 20\)"):
        Space({"units": (10, 20)})
