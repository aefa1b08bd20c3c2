"""Build C sources into shared libraries: for every system with the `ziglang` package, or else with CC."""

import importlib.util
import os
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import neuroevo as ne

INSTALL = "Install neuroevo with its extra `ziglang`"
WINDOWS, LINUX, ARM_LINUX = "x86_64-windows-gnu", "x86_64-linux-gnu.2.17", "aarch64-linux-gnu.2.17"
MACOS = ("x86_64-macos.10.15", "aarch64-macos.11.0")
# Hidden names keep two libraries that are loaded into one program from calling each other's code.
_FLAGS = ("-std=c99", "-O2", "-shared", "-fPIC", "-fvisibility=hidden")
_ENTRY = "int DllMainCRTStartup(void *library, unsigned reason, void *reserved) { return 1; }\n"
_PAGE_BITS = 14


class NoCompiler(ne.InputError):
    """There is none, as against one that failed."""


def has_zig() -> bool:
    return importlib.util.find_spec("ziglang") is not None


def native(name: str, sources: Mapping[str, str]) -> bytes:
    """The library for this machine, or for whichever one the compiler in CC builds for."""
    if has_zig():
        return _by_zig(name, sources, WINDOWS if sys.platform == "win32" else "native")
    compiler = _words(os.environ.get("CC", "")) or [next(filter(shutil.which, ("cc", "gcc", "clang")), "cc")]
    if not shutil.which(compiler[0]):
        raise NoCompiler(f"No C compiler {compiler[0]!r} was found. {INSTALL}, or name a gcc or clang in CC.")
    return _built(compiler, name, sources, ["-lm"], f"{INSTALL}, or set CC to a gcc or clang.")


def for_every_system(name: str, sources: Mapping[str, str]) -> list[bytes]:
    """The libraries for Windows, for Linux on x86 and on ARM, and for macOS on both."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        *others, intel, arm = pool.map(lambda each: _by_zig(name, sources, each), (WINDOWS, LINUX, ARM_LINUX, *MACOS))
    return [*others, universal([intel, arm])]


def universal(libraries: Sequence[bytes]) -> bytes:
    """Mach-O libraries as one, from which macOS loads its processor's. The layout is that of <mach-o/fat.h>."""
    page = 2**_PAGE_BITS
    header, body = struct.pack(">II", 0xCAFEBABE, len(libraries)), b""
    for library in libraries:
        body += bytes(-len(body) % page)
        processor = struct.unpack_from("<II", library, 4)
        header += struct.pack(">5I", *processor, page + len(body), len(library), _PAGE_BITS)
        body += library
    return header.ljust(page, b"\0") + body


def _by_zig(name: str, sources: Mapping[str, str], target: str) -> bytes:
    import ziglang

    home = Path(ziglang.__file__).parent
    flags = ["-lm"]
    if target == WINDOWS:
        # zig would first build all of MinGW's runtime, for two minutes. Windows' own has all that a model calls.
        headers = home / "lib/libc/include/any-windows-any"
        flags = ["-nostdlib", "-rtlib=compiler-rt", "-isystem", str(headers), "-lucrtbase"]
        sources = {**sources, "_entry.c": _ENTRY}
    compiler = [sys.executable, "-m", "ziglang", "cc", "-target", target, "-s"]
    return _built(compiler, name, sources, flags, "Reinstall ziglang, or remove it to use the compiler in CC.")


def _built(compiler: list[str], name: str, sources: Mapping[str, str], flags: list[str], remedy: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        for file, text in sources.items():
            Path(folder, file).write_text(text, "utf-8")
        library = Path(folder, f"{name}.dll")  # A compiler for Windows wants this suffix, and the others any.
        command = [*compiler, *_FLAGS, "-o", library.name, *(file for file in sources if file.endswith(".c")), *flags]
        environment = os.environ | {"ZIG_LOCAL_CACHE_DIR": folder}  # No copy of the model stays in zig's cache.
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise ne.InputError(f"The C compiler could not build the model: {done.stderr[-500:].strip()} {remedy}")
        return library.read_bytes()


def _words(command: str) -> list[str]:
    """A program's path, or a command with options. A backslash stays, since Windows parts folders by it."""
    if shutil.which(command):
        return [command]
    try:
        return shlex.split(command.replace("\\", "\\\\"))
    except ValueError as error:
        raise ne.InputError(f"CC cannot be read as a command: {error}. Mend it, or unset it.") from None
