"""Expressions and files: what is allowed means what NumPy means, and all else is a clear error."""

import builtins
import ctypes
import pickle
import subprocess
import time

import numpy as np
import pytest

import neuroevo as ne
from neuroevo.model.equations import graph, program
from neuroevo.model.equations.reading import Equations, read_equations
from physics import PENDULUM, edited

UNARY = {
    "-({})": np.negative,
    "abs({})": np.abs,
    "sign({})": np.sign,
    "sqrt({})": lambda a: np.sqrt(np.maximum(a, 0)),
    "exp(tanh({}))": lambda a: np.exp(np.tanh(a)),
    "log(1 + ({})^2)": lambda a: np.log1p(a**2),
    "log10(2 + cos({}))": lambda a: np.log10(2 + np.cos(a)),
    "tan(sin({}))": lambda a: np.tan(np.sin(a)),
    "asin(0.9 * sin({}))": lambda a: np.arcsin(0.9 * np.sin(a)),
    "acos(0.9 * cos({}))": lambda a: np.arccos(0.9 * np.cos(a)),
    "sinh(atan({}))": lambda a: np.sinh(np.arctan(a)),
    "cosh(atan({}))": lambda a: np.cosh(np.arctan(a)),
    "({})**3": lambda a: a**3,
    "(2 + sin({}))^-2": lambda a: (2 + np.sin(a)) ** -2.0,
    "({})^1.5": lambda a: np.maximum(a, 0) ** 1.5,
    "clip({}, -0.5, 1)": lambda a: np.clip(a, -0.5, 1),
    "(not ({}) > 0.3)": lambda a: 1.0 * (a <= 0.3),
    "(-1 < ({}) <= 0.7)": lambda a: 1.0 * ((a > -1) & (a <= 0.7)),
}
BINARY = {
    "({}) + ({})": np.add,
    "({}) - ({})": np.subtract,
    "({}) * ({})": np.multiply,
    "({}) / (2 + sin({}))": lambda a, b: a / (2 + np.sin(b)),
    "pow(2 + sin({}), cos({}))": lambda a, b: (2 + np.sin(a)) ** np.cos(b),
    "min({}, {}, 0.8)": lambda a, b: np.minimum(np.minimum(a, b), 0.8),
    "max({}, {})": np.maximum,
    "atan2({}, 1.5 + cos({}))": lambda a, b: np.arctan2(a, 1.5 + np.cos(b)),
    "(({}) if ({}) >= 0.1 else 2)": lambda a, b: np.where(b >= 0.1, a, 2),
    "(({}) > 0.2 and ({}) < 0.4)": lambda a, b: 1.0 * ((a > 0.2) & (b < 0.4)),
    "where(({}) < -0.2 or sign({}) == 1, 3, 4)": lambda a, b: np.where((a < -0.2) | (b > 0), 3.0, 4.0),
}


def random_expression(rng, depth):
    """Its text, and its value as a function of (3, points)."""
    if not depth or rng.random() < 0.1:
        which = rng.integers(4)
        number = round(rng.normal(), 3)
        return (
            (f"{number}", lambda x: np.full(x.shape[1], number)) if which == 3 else ("abc"[which], lambda x: x[which])
        )
    table = UNARY if rng.random() < 0.4 else BINARY
    form = rng.choice(list(table))
    texts, values = zip(*(random_expression(rng, depth - 1) for _ in range(form.count("{}"))), strict=True)
    return form.format(*texts), lambda x: table[form](*(each(x) for each in values))


def with_outputs(*texts):
    outputs = "".join(f'y{i} = "{text}"\n' for i, text in enumerate(texts))
    return Equations(f"[states]\na = 0\nb = 0\nc = 0\n[next]\na = 0\nb = 0\nc = 0\n[outputs]\n{outputs}")


def evaluated(terms, variables, x):
    targets = graph.variables(len(terms))
    run = program.Program([program.assigning(targets, terms)], [], variables, targets).run
    return run(x.T.copy(), np.empty((1, 1, 0)))[0]


@pytest.mark.parametrize("seed", range(3))
def test_random_expressions_equal_numpy_in_python_and_in_c(seed, tmp_path):
    rng = np.random.default_rng(seed)
    texts, functions = zip(*(random_expression(rng, 4) for _ in range(50)), strict=True)
    equations, x = with_outputs(*texts), rng.normal(size=(3, 70))
    terms, variables = list(equations.outputs.values()), list(equations.variables.values())
    expected = np.array([each(x) for each in functions])
    np.testing.assert_allclose(evaluated(terms, variables, x), expected, rtol=1e-10, atol=1e-12)

    targets = graph.variables(len(terms))
    names = {each: f"{array}[{i}]" for array, own in (("x", variables), ("y", targets)) for i, each in enumerate(own)}
    body = program.c_source([program.assigning(targets, terms)], names)
    (tmp_path / "f.c").write_text(f"#include <math.h>\nvoid f(const double *x, double *y) {{\n{body}\n}}\n")
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "f.c", "-o", "f.so", "-lm"], cwd=tmp_path, check=True)
    function, found = ctypes.CDLL(str(tmp_path / "f.so")).f, np.empty(expected.T.shape)
    for point, y in zip(x.T.copy(), found, strict=True):
        function(point.ctypes, y.ctypes)
    np.testing.assert_allclose(found.T, expected, rtol=1e-10, atol=1e-12)

    for variable, nudge in zip(variables, 1e-6 * np.eye(3)[:, :, None], strict=True):
        slopes = evaluated(graph.derivatives(terms, {variable: 1.0}), variables, x)
        differences = np.array([(each(x + nudge) - each(x - nudge)) / 2e-6 for each in functions])
        np.testing.assert_allclose(slopes, differences, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("text", "value"),
    [("-a^2", -4), ("b * a^3 + 1", 25), ("a^b^0", 2), ("a² − b × c", -11), ("2^-1", 0.5), ("pi", np.pi), ("a # b", 2)],
)
def test_powers_and_signs_are_read_as_people_write_them(text, value):
    equations = with_outputs(text)
    x = np.array([[2.0], [3.0], [5.0]])
    assert evaluated([equations.outputs["y0"]], list(equations.variables.values()), x) == value


def test_assignments_of_a_stage_are_made_at_once():
    a, b = graph.variables(2)
    kept = np.array([[1.0, 2.0]])
    program.Program([program.Stage({a: b, b: a + b}, 3)], [], [a, b], []).run(kept, np.empty((1, 1, 0)))
    assert kept.tolist() == [[5.0, 8.0]]


SPEED = '"-gravity * sin(angle) - damping * speed + drive * volts"'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (SPEED, "\"__import__('os').getcwd()\"", r"line 13, \[derivatives\] speed: It has a call"),
        (SPEED, '"open(volts)"', "line 13.*no function 'open'"),
        (SPEED, '"np.pi"', "line 13.*a name with a dot.*'np.pi'"),
        (SPEED, '"volts[0]"', "square brackets"),
        (SPEED, '"[x for x in volts]"', "line 13"),
        (SPEED, '"(lambda: 1)()"', "line 13"),
        (SPEED, '"(x := 1)"', "no arithmetic"),
        (SPEED, "\"'text'\"", "no finite real number"),
        (SPEED, '"1e999 * volts"', "no finite real number"),
        (SPEED, '"9^9^9^9"', "It is inf"),
        (SPEED, '"volts % 2"', "an operator other"),
        (SPEED, '"0,5 * volts"', "decimals with a point"),
        (SPEED, '"2 volts"', r"a product with \*"),
        (SPEED, '"drive(volts)"', r"write drive \* "),
        (SPEED, '"sin(angle, speed)"', "sin takes 1"),
        (SPEED, '"delay(angle, 1)"', "Only an input can be delayed"),
        (SPEED, '"delay(volts, lag)"', "no parameter 'lag'"),
        (SPEED, '"delay(volts + 1, 2)"', "delay takes"),
        (SPEED, '""', "no expression"),
        (SPEED, "-gravity * angle", 'line 13.*straight "quotes"'),
        (SPEED, f'"{"(" * 900}1{")" * 900}"', "line 13"),
        (SPEED, f'"{"-" * 1900}volts"', "nests more than 100"),
        (SPEED, f'"{"volts + " * 300}1"', "the limit is 2,000"),
        (f"speed = {SPEED}", "", r"line 4, \[states\] speed: This state has no equation"),
        (f"speed = {SPEED}", 'sped = "1"', "no state 'sped'. Did you mean 'speed'"),
        ("[0, 10]", "[10, 0]", "line 8.*runs backwards"),
        ("[0, 10]", "[0, inf]", "line 8.*finite"),
        ("[0, 10]", '"0 to 10"', "line 8.*a range"),
        ("damping = [", "speed = [", r"under \[states\] too"),
        ("[parameters]", "[params]", "no table 'params'. Did you mean 'parameters'"),
        ("[outputs]", '[next]\nangle = "1"\n[outputs]', "both"),
        ("[outputs]", '[terms]\na = "b"\nb = "a"\n[outputs]', "follows from itself"),
        ("[outputs]", '[columns]\nvolt = "U"\n[outputs]', "Did you mean 'volts'"),
        ("[outputs]", '[integration]\ninputs = "cubic"\n[outputs]', '"held" or "linear"'),
        ("[outputs]", "[integration]\ntolerance = 0\n[outputs]", "tolerance"),
        ('position = "angle"', "", r"nothing under \[outputs\]"),
        ("[outputs]", "#" * 100_000, "over 100,000"),
    ],
    ids=lambda text: text[:20],
)
def test_anything_else_is_refused_by_name_and_line(old, new, message):
    with pytest.raises(ne.InputError, match=message):
        Equations(edited(PENDULUM, (old, new)))


def test_terms_that_double_each_other_meet_the_limit_quickly():
    terms = "".join(f't{i + 1} = "sin(t{i}) * t{i}"\n' for i in range(2_000))
    started = time.process_time()
    with pytest.raises(ne.InputError, match="operations"):
        Equations(edited(PENDULUM, (SPEED, '"t2000"')) + f'[terms]\nt0 = "volts"\n{terms}')
    assert time.process_time() - started < 5


def test_damaged_text_only_gives_a_clear_error_and_is_never_run(monkeypatch):
    Equations(PENDULUM)
    rng, refused = np.random.default_rng(0), 0
    pieces = [*"\"'[](){},.=^*\\\n\0#:é→ 0e_", "lambda", " if ", "**", "1j", "1" * 400, "True", "delay(", "[next]"]
    with monkeypatch.context() as patched:
        for name in ("eval", "exec"):
            patched.setattr(builtins, name, None)
        for _ in range(1_500):
            text = PENDULUM
            for at in rng.integers(len(text), size=rng.integers(1, 3)):
                text = text[:at] + pieces[rng.integers(len(pieces))] + text[at + rng.integers(3) :]
            try:
                Equations(text)
            except ne.InputError as error:
                refused += "the equations" in str(error)
    assert 1_200 < refused < 1_500


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, ending):
    text = f"# in °C\n{PENDULUM}"
    (tmp_path / "a.toml").write_bytes(text.replace("\n", ending).encode(encoding))
    assert read_equations(tmp_path / "a.toml").text == text


def test_names_may_be_keywords_or_greek_and_terms_come_in_any_order():
    text = edited(PENDULUM, ("gravity", "lambda"), ("damping = ", '"µ" = '), ("damping * speed", "loss"))
    equations = Equations(text + '[terms]\nloss = "half * 2"\nhalf = "µ * speed / 2 + 0 * position"')
    assert (list(equations.parameters), equations.inputs) == (["lambda", "μ", "drive"], ["volts"])
    assert pickle.loads(pickle.dumps(equations)).text == equations.text


def test_a_missing_file_is_named():
    with pytest.raises(ne.InputError, match=r"Cannot read the equations nowhere\.toml"):
        read_equations("nowhere.toml")
