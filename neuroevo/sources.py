"""The source files that a module reaches through its imports."""

import ast
import contextlib
import functools
import importlib.util
from collections.abc import Callable, Iterator
from pathlib import Path


def reached(module: str, file: Path, follow: Callable[[str], bool]) -> dict[str, Path]:
    """By module name: `file`, and all that it imports, directly or not, from the top-level packages to `follow`."""
    found = {module: file}
    waiting = [module]
    while waiting:
        module = waiting.pop()
        package = module if found[module].name == "__init__.py" else module.rpartition(".")[0]
        for name in _imports(found[module].read_bytes(), package):
            if name not in found and follow(name.partition(".")[0]) and (imported := _file_of(name)):
                found[name] = imported
                waiting.append(name)
    return found


def roots(top: str) -> list[Path]:
    """The file or the folders of a top-level module, which is not imported to find them."""
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:  # It was made by hand.
        return []
    if spec and spec.submodule_search_locations:
        return list(map(Path, spec.submodule_search_locations))
    return [Path(spec.origin)] if spec and spec.origin else []


def _file_of(module: str) -> Path | None:
    top, *inner = module.split(".")
    for root in roots(top):
        place = root.joinpath(*inner)
        for file in (place / "__init__.py", place.with_suffix(".py")):
            if file.is_file():
                return file
    return None


@functools.lru_cache(256)
def _imports(source: bytes, package: str) -> list[str]:
    """The dotted names that `source` imports. Those that follow `from ... import` need not be modules."""
    names = []
    for node in _statements(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):  # A relative import, outside any package.
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return names


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """As `ast.walk`, but it spares the expressions, which are most of a tree and hold no import."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child
            yield from _statements(child)
