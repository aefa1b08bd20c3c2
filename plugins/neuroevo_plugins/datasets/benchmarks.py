"""Public records of real and simulated plants, with their published splits.

The first nine are the cases of Paiva's thesis (PUC-Rio, 2018), with its splits and settings.
"""

import dataclasses
import itertools
from typing import Any

import numpy as np

import neuroevo as ne
from neuroevo_plugins.datasets.sources import fetch

DAISY = "B. De Moor (ed.), DaISy: Database for the Identification of Systems, KU Leuven."
WIGREN = "T. Wigren and J. Schoukens, European Control Conference, 2013."
Signals = tuple[np.ndarray, np.ndarray]

# The end of the washout, the training, the validation and the test rows.
SPLITS = {
    "exchanger": (100, 550, 1000, 4000),
    "dryer": (50, 150, 300, 1000),
    "wall": (10, 200, 500, 1500),
    "robot-arm": (30, 312, 512, 1024),
    "cstr": (100, 2500, 5000, 7500),
    "tanks": (100, 750, 1250, 2500),
    "steam-generator": (100, 5600, 7600, 9600),
    "cd-arm": (10, 200, 500, 1500),
}
# The range of units, then NC, NQ, Cr, generations and CQ for each stage.
THESIS = {
    "exchanger": ((40, 250), (50, 10, 0.45, 150, 0.75), (75, 15, 0.45, 600, 0.75)),
    "dryer": ((20, 100), (60, 20, 0.9, 50, 0.8), (50, 25, 0.85, 800, 0.7)),
    "wall": ((20, 100), (50, 5, 0.8, 50, 0.4), (40, 10, 0.3, 500, 0.8)),
    "robot-arm": ((20, 150), (60, 20, 0.6, 100, 0.2), (40, 10, 0.3, 1000, 0.8)),
    "cstr": ((50, 300), (30, 10, 0.3, 100, 0.6), (45, 15, 0.6, 700, 0.4)),
    "tanks": ((40, 200), (30, 10, 0.9, 100, 0.6), (30, 5, 0.6, 800, 0.4)),
    "steam-generator": ((50, 500), (30, 10, 0.6, 100, 0.8), (50, 10, 0.6, 100, 0.8)),
    "cd-arm": ((15, 75), (75, 15, 0.85, 150, 0.7), (60, 15, 0.8, 500, 0.6)),
    "silverbox": ((200, 450), (15, 5, 0.3, 30, 0.6), (30, 10, 0.9, 30, 0.4)),
}


def _settings(name: str) -> dict[str, dict[str, Any]]:
    units, *stages = THESIS[name]
    settings: dict[str, Any] = {"units": units}
    for prefix, (population, quantum, crossover, generations, share) in zip(("", "stage2_"), stages, strict=True):
        options = {"quantum": quantum, "crossover": crossover, "update_share": share}
        settings[f"{prefix}population"] = population
        settings[f"{prefix}generations"] = generations
        settings[f"{prefix}optimizer_options"] = {"qiea": options}
    return {"thesis": settings}


def _columns(inputs: dict[str, str], outputs: dict[str, str]) -> dict[str, Any]:
    """Dataset fields from names and their units. An empty unit is one that was not published."""
    units = {name: unit for name, unit in (inputs | outputs).items() if unit}
    return {"inputs": tuple(inputs), "outputs": tuple(outputs), "units": units}


def _thesis_case(
    name: str,
    table: np.ndarray,
    inputs: dict[str, str],
    outputs: dict[str, str],
    sample_time: float | None = None,
    citation: str = DAISY,
) -> "ne.Dataset":
    """A case from a table whose last columns are the inputs and then the outputs."""
    ends = SPLITS[name]
    u, y = np.hsplit(table[: ends[-1], -len(inputs | outputs) :], [len(inputs)])
    train, validation, test = ((ne.Segment(0, start, stop, start),) for start, stop in itertools.pairwise(ends))
    return ne.Dataset(
        (ne.Record(u, y),),
        train,
        validation,
        test,
        name=name,
        sample_time=sample_time,
        citation=citation,
        settings=_settings(name),
        **_columns(inputs, outputs),
    )


def _table(file: str) -> np.ndarray:
    return np.loadtxt(fetch(file))


def _variables(file: str, *names: str) -> list[np.ndarray]:
    from scipy.io import loadmat  # Listing the datasets should not pay for this import.

    variables = loadmat(fetch(file), squeeze_me=True)
    return [variables[name] for name in names]


def exchanger() -> "ne.Dataset":
    """A steam heat exchanger: liquid flow to outlet temperature (DaISy)."""
    return _thesis_case("exchanger", _table("exchanger.dat"), {"flow": ""}, {"temperature": "°C"}, 1.0)


def dryer() -> "ne.Dataset":
    """A laboratory hair dryer: heater voltage to air temperature (DaISy)."""
    return _thesis_case("dryer", _table("dryer.dat"), {"voltage": "V"}, {"temperature": ""}, 0.08)


def wall() -> "ne.Dataset":
    """A two-layer wall: inner and outer temperature to heat flow (DaISy)."""
    inputs = {"inner_temperature": "°C", "outer_temperature": "°C"}
    return _thesis_case("wall", _table("thermic_res_wall.dat"), inputs, {"heat_flow": "W/m²"})


def robot_arm() -> "ne.Dataset":
    """A flexible robot arm: reaction torque to acceleration (DaISy)."""
    return _thesis_case("robot-arm", _table("robot_arm.dat"), {"torque": ""}, {"acceleration": ""})


def cstr() -> "ne.Dataset":
    """A continuous stirred tank reactor: coolant flow to concentration and temperature (DaISy)."""
    outputs = {"concentration": "mol/l", "temperature": "K"}
    return _thesis_case("cstr", _table("cstr.dat"), {"coolant_flow": "l/min"}, outputs, 6.0)


def tanks() -> "ne.Dataset":
    """Two tanks in cascade: pump voltage to both levels (Wigren)."""
    pump, (lower, upper) = _variables("Tank1.mat", "u", "y")
    table, outputs = np.column_stack([pump, upper, lower]), {"upper_level": "", "lower_level": ""}
    return _thesis_case("tanks", table, {"pump_voltage": "V"}, outputs, 5.0, WIGREN)


def steam_generator() -> "ne.Dataset":
    """A power plant's steam generator, with four inputs and four outputs (DaISy)."""
    inputs = {"fuel": "", "air": "", "level_reference": "in", "load": ""}
    outputs = {"pressure": "psi", "excess_oxygen": "%", "level": "in", "steam_flow": "kg/s"}
    return _thesis_case("steam-generator", _table("steamgen.dat"), inputs, outputs, 3.0)


def cd_arm() -> "ne.Dataset":
    """The arm of a CD player: two actuator forces to two tracking signals (DaISy)."""
    inputs, outputs = {"force_1": "", "force_2": ""}, {"tracking_1": "", "tracking_2": ""}
    return _thesis_case("cd-arm", _table("CD_player_arm.dat"), inputs, outputs)


def silverbox() -> "ne.Dataset":
    """An electronic Duffing oscillator, whose test goes beyond the training range (Silverbox)."""
    u, y = _variables("SNLS80mV.mat", "V1", "V2")
    return ne.Dataset(
        (ne.Record(u, 1000 * y),),
        train=(ne.Segment(0, 41_000, 91_072, 1_000),),
        validation=(ne.Segment(0, 91_072, 131_072, 51_072),),
        test=(ne.Segment(0, 1_000, 40_000, 1_000),),
        name="silverbox",
        sample_time=1 / 610.35,
        citation=WIGREN,
        settings=_settings("silverbox"),
        **_columns({"V1": "V"}, {"V2": "mV"}),
    )


def _official(estimation: list[Signals], tests: list[Signals], given: int, **fields: Any) -> "ne.Dataset":
    """A benchmark with separate test records, of which the first `given` rows may set the state."""
    u, y = map(list, zip(*estimation, strict=True))
    data = ne.Dataset.from_arrays(u, y, test=tuple(map(list, zip(*tests, strict=True))), validation=0.25, **fields)
    segments = (ne.Segment(len(estimation) + i, given, len(u), given) for i, (u, _) in enumerate(tests))
    return dataclasses.replace(data, test=tuple(segments))


def silverbox_official() -> "ne.Dataset":
    """The Duffing oscillator in its official split, with a multisine and the arrow as tests (Silverbox)."""
    u, y = _variables("SNLS80mV.mat", "V1", "V2")
    estimation, *tests = ((u[a:b], 1000 * y[a:b]) for a, b in ((40_650, 105_712), (105_712, 127_400), (100, 40_575)))
    return _official(
        [estimation],
        tests,
        50,
        name="silverbox-official",
        sample_time=1 / 610.35,
        citation=WIGREN,
        **_columns({"V1": "V"}, {"V2": "mV"}),
    )


def cascaded_tanks() -> "ne.Dataset":
    """Two tanks that overflow, from a short record: pump voltage to lower level (4TU)."""
    u, y, u_test, y_test = _variables("dataBenchmark.mat", "uEst", "yEst", "uVal", "yVal")
    return _official(
        [(u, y)],
        [(u_test, y_test)],
        50,
        name="cascaded-tanks",
        sample_time=4.0,
        citation="M. Schoukens, P. Mattsson, T. Wigren and J.-P. Noël, doi:10.4121/12960104.",
        **_columns({"pump_voltage": "V"}, {"level": "V"}),
    )


def wiener_hammerstein() -> "ne.Dataset":
    """A diode circuit between two linear filters (SYSID 2009)."""
    u, y = _variables("WienerHammerBenchMark.mat", "uBenchMark", "yBenchMark")
    estimation, test = slice(5_200, 105_200), slice(105_200, 184_000)
    return _official(
        [(u[estimation], 1000 * y[estimation])],
        [(u[test], 1000 * y[test])],
        50,
        name="wiener-hammerstein",
        sample_time=1 / 51_200,
        citation="J. Schoukens, J. Suykens and L. Ljung, IFAC Symposium on System Identification, 2009.",
        **_columns({"u": "V"}, {"y": "mV"}),
    )


def emps() -> "ne.Dataset":
    """A positioning drive with friction, under feedback: motor voltage to position (EMPS)."""
    records = [_variables(file, "vir", "qm") for file in ("DATA_EMPS.mat", "DATA_EMPS_PULSES.mat")]
    estimation, test = ((voltage, 1000 * position) for voltage, position in records)
    return _official(
        [estimation],
        [test],
        20,
        name="emps",
        sample_time=0.001,
        citation="A. Janot, M. Gautier and M. Brunot, Workshop on Nonlinear System Identification Benchmarks, 2019.",
        **_columns({"voltage": "V"}, {"position": "mm"}),
    )


def coupled_drives() -> "ne.Dataset":
    """Two motors on a belt, whose sensor loses the sign: their voltage to the pulley's speed (Uppsala)."""
    table = np.loadtxt(fetch("DATAUNIF.csv"), delimiter=",", skiprows=1, usecols=range(4))
    records = [(table[:, level], table[:, 2 + level]) for level in range(2)]
    return _official(
        [(u[:400], y[:400]) for u, y in records],
        [(u[400:], y[400:]) for u, y in records],
        10,
        name="coupled-drives",
        sample_time=0.02,
        citation="T. Wigren and M. Schoukens, Uppsala University, technical report 2017-024.",
        **_columns({"voltage": "V"}, {"speed": "V"}),
    )
