"""A model as an FMI 2.0 co-simulation unit: the C export, an interface to it, and this platform's binary."""

import hashlib
import io
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import uuid
import warnings
import zipfile
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import neuroevo as ne
from neuroevo_plugins.exporters import c

_PLATFORMS = {"linux": ("linux", "so"), "darwin": ("darwin", "dylib"), "win32": ("win", "dll")}
_UNTIMED = (
    "The model has no sample time, so the FMU takes one sample in each communication step. "
    "Make that step the time between the rows of the log."
)


def export(model: ne.Model, name: str) -> dict[str, bytes]:
    sources = c.export(model, name)
    guid = str(uuid.UUID(bytes=hashlib.sha256("".join(sources.values()).encode()).digest()[:16]))
    if not model.sample_time:
        warnings.warn(f"{_UNTIMED} Or identify it again with its sample time.", ne.NeuroevoWarning, stacklevel=3)
    starts = model.input_range.mean(axis=0).tolist()
    fields = {"guid": guid, "start_inputs": ", ".join(map(repr, starts))}
    sources[f"{name}_fmu.c"] = c.filled("fmu.c.in", name, **fields)
    units = [file for file in sources if file.endswith(".c")]
    files = {
        "modelDescription.xml": _description(model, name, guid, starts, units),
        **{f"sources/{file}": text.encode() for file, text in sources.items()},
        **_binary(name, sources, units),
    }
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for file, content in files.items():
            entry = zipfile.ZipInfo(file)  # Without today's date, one model always gives the same bytes.
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return {f"{name}.fmu": packed.getvalue()}


def _description(model: ne.Model, name: str, guid: str, starts: list[float], files: list[str]) -> bytes:
    root = Element("fmiModelDescription", fmiVersion="2.0", modelName=name, guid=guid, generationTool="neuroevo")
    abilities = {
        "canHandleVariableCommunicationStepSize": "true" if model.sample_time else "false",
        "canNotUseMemoryManagementFunctions": "true",
        "canGetAndSetFMUstate": "true",
    }
    listed = SubElement(SubElement(root, "CoSimulation", abilities, modelIdentifier=name), "SourceFiles")
    for file in files:
        SubElement(listed, "File", name=file)
    columns = (*model.inputs, *model.outputs)
    units = {column: _text(model.units[column]) for column in columns if model.units.get(column)}
    if units:
        SubElement(root, "UnitDefinitions").extend(Element("Unit", name=unit) for unit in sorted(set(units.values())))
    SubElement(SubElement(root, "LogCategories"), "Category", name="logStatusError")
    if period := float(model.sample_time or 0):
        SubElement(root, "DefaultExperiment", startTime="0", stopTime=repr(100 * period), stepSize=repr(period))
    else:
        root.set("description", _UNTIMED)
    variables, structure = SubElement(root, "ModelVariables"), SubElement(root, "ModelStructure")
    outputs, initial = SubElement(structure, "Outputs"), SubElement(structure, "InitialUnknowns")
    taken: set[str] = set()
    for i, column in enumerate(columns):
        label = _text(column)
        while label in taken:  # An escape may spell another column's name.
            label += "_"
        taken.add(label)
        variable = SubElement(variables, "ScalarVariable", name=label, valueReference=str(i))
        real = SubElement(variable, "Real", {"unit": units[column]} if column in units else {})
        if i < len(starts):
            variable.set("causality", "input")
            real.set("start", repr(starts[i]))
        else:
            variable.attrib |= {"causality": "output", "variability": "discrete"}
            # An output changes only in a step, so a loop around the unit is not algebraic.
            SubElement(outputs, "Unknown", index=str(i + 1), dependencies="")
            SubElement(initial, "Unknown", index=str(i + 1))
    indent(root)
    return tostring(root, "UTF-8", xml_declaration=True)


def _text(name: str) -> str:
    """XML cannot hold most control characters, so they are spelled as escapes."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in name)


def _binary(name: str, sources: dict[str, str], units: list[str]) -> dict[str, bytes]:
    compiler = shlex.split(os.environ.get("CC", "")) or [next(filter(shutil.which, ("cc", "gcc", "clang")), "cc")]
    if sys.platform not in _PLATFORMS or not shutil.which(compiler[0]):
        warnings.warn(
            f"No C compiler {compiler[0]!r} was found for this platform, so the FMU holds its sources and no binary. "
            "Install gcc or clang, or name one in CC; or let the importing tool compile it.",
            ne.NeuroevoWarning,
            stacklevel=4,
        )
        return {}
    system, suffix = _PLATFORMS[sys.platform]
    library = f"{name}.{suffix}"
    with tempfile.TemporaryDirectory() as folder:
        for file, text in sources.items():
            Path(folder, file).write_text(text, "utf-8")
        # Hidden names keep two units that are loaded into one program from calling each other's code.
        flags = ["-std=c99", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-o", library, *units, "-lm"]
        done = subprocess.run([*compiler, *flags], cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise ne.InputError(
                f"{compiler[0]} could not build the FMU: {done.stderr[-500:].strip()} Set CC to a gcc or clang."
            )
        return {f"binaries/{system}{64 if sys.maxsize > 2**32 else 32}/{library}": Path(folder, library).read_bytes()}
