import numpy as np
import pytest
from scipy import constants

import neuroevo as ne
from neuroevo.data.units import factor, in_units


@pytest.mark.parametrize(
    ("given", "wanted", "expected"),
    [
        ("bar", "kPa", 100),
        ("psi", "mbar", constants.psi / 100),
        ("m³/h", "L/min", 1000 / 60),
        ("ft", "cm", 100 * constants.foot),
        ("MW", "mW", 1e9),
        ("µA", "Amps", 1e-6),
        ("°", "rad", constants.degree),
        ("degC", "°C", 1),
        ("widgets", "widgets", 1),
        ("", "bar", 1),
    ],
)
def test_units_of_one_kind_are_converted(given, wanted, expected):
    assert factor("x", given, wanted) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(("given", "wanted"), [("°F", "°C"), ("barg", "bar"), ("%", "mA"), ("kg/h", "l/h")])
def test_other_units_are_refused_by_name(given, wanted):
    with pytest.raises(ne.InputError, match=f"'x' is in '{given}' here, and is needed in '{wanted}'"):
        factor("x", given, wanted)


def test_labelled_columns_are_brought_to_a_models_units():
    converted = in_units(np.ones((2, 3)), ["p [bar]", "q", "h (m)"], ["p", "q", "h [cm]"], {"p": "kPa", "q": "l/s"})
    np.testing.assert_allclose(converted, [[100, 1, 100]] * 2)
