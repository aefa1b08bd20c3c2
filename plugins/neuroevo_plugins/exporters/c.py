"""The C export, and what it costs: its error against Python, its memory and its operations."""

import itertools
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

import neuroevo as ne
from neuroevo_plugins.exporters import c_source, compilers, tracing
from neuroevo_plugins.exporters.tables import CUBE, HYPERBOLA, TANH, Tables, activations, tables_of

_ROWS, _LONGEST_HOLD = 2_000, 200  # Of the run on which C is compared with Python.
_HARMLESS = 0.1  # Of the model's own error.
_CODE_BYTES = {32: 3_800, 64: 8_300}
"""With the parts of libm and libgcc that it calls, as studies/embedded measures it."""
_FRAME_BYTES = 200  # Saved registers and return addresses, down into libm.
_RUN = """
import ctypes, sys
library, rows, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
outputs = ctypes.create_string_buffer(size)
ctypes.CDLL(library).run(sys.stdin.buffer.read(), outputs, rows)
sys.stdout.buffer.write(outputs.raw)
"""


def export(model: ne.Model, name: str, float: int = 64) -> tuple[dict[str, str], Iterable[str]]:
    """`float` is the bits of a real number."""
    if not isinstance(float, int) or float not in _CODE_BYTES:
        raise ne.InputError(f"float must be 32 or 64, as in c:float=32, and not {float!r}.")
    tables = tables_of(model)
    files = c_source.sources(model, tables, name, float)
    notes = itertools.chain(_accuracy(model, name, files, float), _costs(model, tables, float))
    # Single precision can spoil a model, so its error is measured even if no one asks for the notes.
    return files, list(notes) if float == 32 else notes


def _costs(model: ne.Model, tables: Tables, bits: int) -> Iterator[str]:
    own_code = "" if all(isinstance(member, ne.Member) for member in model.members) else ", and its family's own code"
    yield f"Flash: {tables.size(bits):,} bytes of tables, about {_CODE_BYTES[bits]:,} of code on a Cortex-M4{own_code}."
    step, start = (bits // 8 * reals + _FRAME_BYTES for reals in _stack(model, tables))
    yield (
        f"RAM: {tables.state * bits // 8:,} bytes of state. "
        f"Of stack, about {round(step, -1):,} in a step and {round(start, -2):,} in init."
    )
    try:
        counts = ", ".join(f"{operation} {count:,}" for operation, count in _operations(model).items() if count)
        yield f"Operations a step: {counts}."
    except ne.InputError as error:
        yield f"The operations were not counted. {error}"


def _stack(model: ne.Model, tables: Tables) -> tuple[int, int]:
    """The reals in the local arrays of a step, and of the search for a state of rest, which steps too."""
    step = tables.widest + len(model.delays) + len(model.outputs)
    return step, step + 12 * tables.widest + 2 * len(model.delays) + 152


def _operations(model: ne.Model) -> Counter[str]:
    """A multiplication is counted with the addition that may follow it."""
    counts = Counter({"multiplications": len(model.outputs) + model.shares.size, "divisions": len(model.inputs)})

    def count(operation: str, *_: object) -> object:
        if operation.isidentifier() or operation in "*/":
            counts[{"*": "multiplications", "/": "divisions"}.get(operation, operation)] += 1
        return object()

    for member in model.members:
        if not isinstance(member, ne.Member):
            tracing.traced(member, [object()] * member.width, [object()] * member.inputs, count)
            continue
        units = Counter(activations(member).tolist())
        weights = int(np.count_nonzero(member.weights) + np.count_nonzero(member.readout))
        counts["multiplications"] += weights + 2 * member.units + units[HYPERBOLA] + 2 * units[CUBE]
        counts.update(divisions=units[HYPERBOLA], sqrt=units[HYPERBOLA], tanh=units[TANH])
    return counts


def _accuracy(model: ne.Model, name: str, files: dict[str, str], bits: int) -> Iterator[str]:
    u = _steps(model)
    try:
        found = _run(name, files, bits, u, len(model.outputs))
    except ne.InputError as error:
        yield (unmeasured := f"The error against Python was not measured. {error}")
        if bits == 32:
            warnings.warn(f"Single precision may spoil this model. {unmeasured}", ne.NeuroevoWarning, stacklevel=4)
        return
    errors = np.abs(found - model.free_run(u, None)[0]).max(axis=0)
    least = 1e-4 * np.abs(model.output_scaling.span)  # A model of a simulation may have next to no error of its own.
    for output, largest, own, floor in zip(model.outputs, errors, model.residual_scale, least, strict=True):
        unit = f" {model.units.get(output, '')}".rstrip()
        figures = f"at most {largest:.2g}{unit}, beside the model's own RMSE of {own:.2g}{unit}"
        yield f"Error against Python in {output!r}, over {_ROWS:,} rows of random steps: {figures}."
        if not largest <= max(_HARMLESS * own, floor):
            remedy = "Export it without float=32, or identify" if bits == 32 else "Identify"
            warnings.warn(
                f"In C, {output!r} differs from Python by {figures}. The model magnifies rounding, as a very slow or "
                f"an unstable one does, or one with large weights. {remedy} a smaller model or another family.",
                ne.NeuroevoWarning,
                stacklevel=4,
            )


def _steps(model: ne.Model) -> np.ndarray:
    """(rows, inputs): random levels within the training range, with holds of all lengths."""
    rng = np.random.default_rng(0)
    columns = [
        np.repeat(rng.uniform(low, high, _ROWS), (_LONGEST_HOLD ** rng.random(_ROWS)).astype(int))[:_ROWS]
        for low, high in model.input_range.T
    ]
    return np.column_stack(columns)


def _run(name: str, files: dict[str, str], bits: int, u: np.ndarray, outputs: int) -> np.ndarray:
    """Build the C for this machine, and run it from rest in a process of its own, which a crash cannot take further."""
    sources = files | {"_run.c": c_source.filled("run.c.in", name, real="float" if bits == 32 else "double")}
    real, shape = np.dtype(f"float{bits}"), (len(u), outputs)
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "model.dll")  # Windows wants this suffix, and the others any.
        library.write_bytes(compilers.native(name, sources))
        command = [sys.executable, "-I", "-c", _RUN, str(library), str(len(u)), str(real.itemsize * np.prod(shape))]
        done = subprocess.run(command, input=u.astype(real).tobytes(), capture_output=True)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"exit code {done.returncode}"
        raise ne.InputError(f"The library that was built does not run on this machine: {cause}.")
    return np.frombuffer(done.stdout, real).reshape(shape)
