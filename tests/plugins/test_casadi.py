import re

import casadi as ca
import numpy as np
import pytest

import neuroevo as ne
import plain
from neuroevo import testing
from neuroevo_plugins.exporters import casadi as exporter

DELAYS = ((0, 1), (1, 0), (1, 4))


class Branching(plain.Lag):
    """C as a person writes it, with arrays, loops and branches."""

    def step(self, states, u):
        z = states
        for _ in range(3):
            drive = u @ np.array([[1, 0.5], [-2, 0], [0.25, 1]])
            z = np.where(drive > z, z + 0.1 * np.sqrt(np.abs(drive - z)), np.where(z > 0, 0.9 * z, z - 1 / 64))
        return np.where((u[:, :1] < 0) & (z >= -0.5), z, z * 2.0 ** -(u[:, 1:2] ** 2))

    def c_step(self):
        return """
            static const double gains[2][3] = {{1, -2, .25}, {5e-1, 0, 1}};  /* By output. */
            for (int k = 0; k < 7 / 2; ++k) for (unsigned i = 0; i < 2; i++) {
                double drive = 0;
                for (int j = 2; j >= 0; j -= 1) drive += gains[i][j] * u[j];
                if (drive > z[i]) {
                    double gap[1];
                    for (int j = 0; j < 1; j++) gap[j] = drive - z[i];
                    z[i] += 0.1 * sqrt(gap[0]);
                } else if (!(z[i] <= 0)) z[i] *= 0.9;
                else z[i] -= (double)1 / 64;  // Not whole numbers.
            }
            for (int i = 0; i < 2; i++) z[i] = u[0] < 0 && z[i] >= -0.5 ? z[i] : z[i] * pow(2, -u[1] * u[1]);
        """


def functions(folder):
    return [ca.Function.load(str(folder / f"plant{suffix}.casadi")) for suffix in ("", "_observe")]


def run(folder, model, u):
    return functions(folder)[0].mapaccum(len(u))(model.initial_state(u0=u[0]), u.T)[1].full().T


@pytest.fixture
def model(rng):
    networks = [plain.random_member(rng, units, inputs=3, linear=units // 3) for units in (0, 1, 9)]
    clamped = plain.random_member(rng, 7, inputs=3, clamp=0.1)
    members = (*networks, plain.curved(networks[-1]), clamped, plain.Lag(), Branching())
    shares = rng.dirichlet(np.ones(len(members)), 2).T
    return plain.random_model(rng, members=members, shares=shares, delays=DELAYS, load_rate=[0.1, 0.5])


def test_it_matches_simulate_for_both_recipes():
    testing.check_exporter("casadi", run)


def test_its_functions_equal_step_and_observe_for_every_kind_of_member(model, rng, tmp_path):
    files = ne.export(model, "casadi", tmp_path, "plant")
    step, observe = functions(tmp_path)
    state, stepper = np.loadtxt(files[2]), model.stepper()
    stepper.step(model.input_range.mean(axis=0))
    np.testing.assert_array_equal(state, model.initial_state())
    state = stepper.state
    measured = np.where(rng.random((200, 2)) < 0.5, np.nan, rng.normal([100, -4], [10, 0.5], (200, 2)))
    for u, y in zip(rng.normal(size=(200, 2)), measured, strict=True):
        state, found = step(state, u)
        np.testing.assert_allclose(found.full().ravel(), stepper.step(u), rtol=0, atol=1e-9)
        state = observe(state, y)
        stepper.observe(y)
        np.testing.assert_allclose(state.full().ravel(), stepper.state, rtol=0, atol=1e-9)
    assert float(files.notes[0].split()[-1].rstrip(".")) < 1e-9


def test_its_derivatives_are_those_of_step(model, tmp_path):
    ne.export(model, "casadi", tmp_path, "plant")
    u, state, at = ca.SX.sym("u", 2), model.initial_state(), np.array([0.3, -0.2])
    slopes = ca.Function("slopes", [u], [ca.jacobian(functions(tmp_path)[0](state, u)[0], u)])(at).full()
    nudged = [model.step(state, at + nudge)[0] - model.step(state, at - nudge)[0] for nudge in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(slopes, np.transpose(nudged) / 2e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("while (z[0] > 1) z[0] /= 2;", "the While in line 1"),
        ("for (int k = 0; z[0] > 1; k++) z[0] /= 2;", "without a fixed length"),
        ("int cell = u[0];", "whole number"),
        ("double *y = z;", "pointer"),
        ("z[0] = tgamma(u[0]);", "tgamma, which CasADi lacks"),
        ("#define HALF 0.5", "cannot be followed"),
    ],
)
def test_c_that_cannot_be_followed_is_refused(source, cause, model, tmp_path, monkeypatch):
    monkeypatch.setattr(plain.Lag, "c_step", lambda self: source)
    with pytest.raises(ne.InputError, match=f"family 'lag'(?=.*{cause})"):
        ne.export(model, "casadi", tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_a_family_without_c_and_a_missing_casadi_are_named(model, tmp_path, monkeypatch):
    monkeypatch.delattr(plain.Lag, "c_step")
    with pytest.raises(ne.InputError, match="gives no C source"):
        ne.export(model, "casadi", tmp_path)
    monkeypatch.setattr(exporter, "ca", None)
    with pytest.raises(ne.InputError, match="extra `casadi`"):
        ne.export(model, "casadi", tmp_path)


EQUATIONS = """
[states]
x = [-1, 1]
v = [-1, 1]
[parameters]
spring = [0.5, 2]
[derivatives]
x = "v"
v = "force - 0.5 * v - spring * sin(x) - x**3 - 0.01 * sign(v) * sqrt(abs(v))"
[outputs]
position = "x"
"""


def test_equations_go_to_casadi_and_to_floats(tmp_path):
    (tmp_path / "duffing.toml").write_text(EQUATIONS)
    record = ne.load_dataset("duffing").records[0]
    data = ne.Dataset.from_arrays(record.u[:300], record.y[:300], inputs="force", outputs="position", sample_time=0.25)
    model = ne.identify(data, equations=tmp_path / "duffing.toml", generations=1, workers=1).model
    ne.export(model, "casadi", tmp_path, "plant")
    np.testing.assert_allclose(run(tmp_path, model, record.u), model.free_run(record.u, None)[0], rtol=0, atol=1e-9)
    stated = ne.export(model, "c:float=32", tmp_path).notes[0]
    assert float(re.search(r"at most ([\d.e-]+)", stated)[1]) < 1e-3
