"""A model as an FMI 2.0 co-simulation unit: the C export, an interface to it, and binaries."""

import hashlib
import io
import struct
import uuid
import warnings
import zipfile
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import neuroevo as ne
from neuroevo_plugins.exporters import c_source, compilers
from neuroevo_plugins.exporters.tables import tables_of

# By the machine in a library's header. FMI 2.0's own folders are for x86, and the others are named as in FMI 3.0.
_LINUX = {62: "linux64", 3: "linux32", 183: "aarch64-linux", 40: "aarch32-linux"}
_WINDOWS = {0x8664: "win64", 0x14C: "win32", 0xAA64: "aarch64-windows"}
_UNTIMED = (
    "The model has no sample time, so the FMU takes one sample in each communication step. "
    "Make that step the time between the rows of the log."
)


def export(model: ne.Model, name: str) -> tuple[dict[str, bytes], list[str]]:
    sources = c_source.sources(model, tables_of(model), name)
    guid = str(uuid.UUID(bytes=hashlib.sha256("".join(sources.values()).encode()).digest()[:16]))
    if not model.sample_time:
        warnings.warn(f"{_UNTIMED} Or identify it again with its sample time.", ne.NeuroevoWarning, stacklevel=3)
    starts = model.input_range.mean(axis=0).tolist()
    fields = {"guid": guid, "start_inputs": ", ".join(map(repr, starts))}
    sources[f"{name}_fmu.c"] = c_source.filled("fmu.c.in", name, **fields)
    units = [file for file in sources if file.endswith(".c")]
    binaries = {_place(name, library): library for library in _libraries(name, sources)}
    files = {
        "modelDescription.xml": _description(model, name, guid, starts, units),
        **{f"sources/{file}": text.encode() for file, text in sources.items()},
        **binaries,
    }
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for file, content in files.items():
            entry = zipfile.ZipInfo(file)  # Without today's date, one model always gives the same bytes.
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    systems = ", ".join(file.split("/")[1] for file in binaries) or "none"
    more = "" if compilers.has_zig() else f" {compilers.INSTALL} for those of Windows, Linux and macOS."
    return {f"{name}.fmu": packed.getvalue()}, [f"Binaries: {systems}.{more}"]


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
    SubElement(root, "LogCategories").extend(Element("Category", name=f"logStatus{of}") for of in ("Warning", "Error"))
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


def _libraries(name: str, sources: dict[str, str]) -> list[bytes]:
    sources = sources | {"fmi2Functions.h": c_source.filled("fmi2Functions.h.in", name)}
    try:
        return compilers.for_every_system(name, sources) if compilers.has_zig() else [compilers.native(name, sources)]
    except compilers.NoCompiler as error:
        message = f"The FMU holds its sources and no binary, so the importing tool must compile it. {error}"
        warnings.warn(message, ne.NeuroevoWarning, stacklevel=4)
        return []


def _place(name: str, library: bytes) -> str:
    """Where in the unit a library belongs. Its own header tells, as CC may build for another machine than this."""
    if library.startswith(b"\x7fELF"):
        (machine,) = struct.unpack_from("<H", library, 18)
        return f"binaries/{_LINUX.get(machine, f'machine{machine}-linux')}/{name}.so"
    if library.startswith(b"MZ"):
        (header,) = struct.unpack_from("<I", library, 60)
        (machine,) = struct.unpack_from("<H", library, header + 4)
        return f"binaries/{_WINDOWS.get(machine, f'machine{machine}-windows')}/{name}.dll"
    return f"binaries/darwin64/{name}.dylib"  # Importers look there on either of Apple's processors.
