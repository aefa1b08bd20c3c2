"""Find plugins, and look up what they provide by name."""

import functools
import os
import pkgutil
import re
import traceback
import warnings
from collections.abc import Iterator, Mapping
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any, NamedTuple

import pluggy

from neuroevo import hookspecs
from neuroevo.errors import InputError, NeuroevoWarning, unknown
from neuroevo.text import value_of

if TYPE_CHECKING:
    from neuroevo.data.dataset import Dataset

hookimpl = pluggy.HookimplMarker("neuroevo")
KINDS = {
    "family": "neuroevo_families",
    "optimizer": "neuroevo_optimizers",
    "selector": "neuroevo_selectors",
    "dataset": "neuroevo_datasets",
    "exporter": "neuroevo_exporters",
    "reader": "neuroevo_readers",
}
"""The hook for each kind of plugin."""
_OURS = "neuroevo-sysid:"


class Entry(NamedTuple):
    """One named thing, and the plugin that provides it."""

    plugin: str
    target: object

    @property
    def built_in(self) -> bool:
        return self.plugin.startswith(_OURS)


class Registry:
    """What the plugins provide, by kind and name. The first plugin to claim a name keeps it."""

    def __init__(self) -> None:
        self.manager = pluggy.PluginManager("neuroevo")
        self.manager.add_hookspecs(hookspecs)
        self.entries: dict[str, dict[str, Entry]] = {kind: {} for kind in KINDS}

    def add(self, plugin: object, name: str) -> None:
        """Call the plugin's hooks one by one, which lets a failure or a clash name its plugin."""
        try:
            self.manager.register(plugin, name)
            self.manager.check_pending()
            provided = list(self._provided(plugin))
        except BaseException:
            # pluggy keeps a plugin that it refused, whose bad hooks would then be blamed on the next one.
            self.remove(name)
            raise
        for kind, key, target in provided:
            owner = self.entries[kind].setdefault(key, Entry(name, target)).plugin
            if owner != name:
                _warn(f"Plugin {name!r} repeats the {kind} {key!r} of {owner!r}, which stays in use.")

    def _provided(self, plugin: object) -> Iterator[tuple[str, str, object]]:
        if not self.manager.get_hookcallers(plugin):
            raise TypeError("it has no function marked with @neuroevo.hookimpl")
        for kind, name in KINDS.items():
            hooks = [hook for hook in getattr(self.manager.hook, name).get_hookimpls() if hook.plugin is plugin]
            if not hooks and hasattr(plugin, name):
                _warn(
                    f"{name} of plugin {self.manager.get_name(plugin)!r} is not used. Mark it with @neuroevo.hookimpl."
                )
            for hook in hooks:
                found = hook.function()
                if not isinstance(found, Mapping) or not all(isinstance(key, str) for key in found):
                    raise TypeError(f"{name} must return a dict by name, not {found!r}")
                yield from ((kind, key, target) for key, target in found.items())

    def remove(self, name: str) -> None:
        if self.manager.has_plugin(name):
            self.manager.unregister(name=name)
        for kind, entries in self.entries.items():
            self.entries[kind] = {key: entry for key, entry in entries.items() if entry.plugin != name}


def _warn(message: str) -> None:
    warnings.warn(message, NeuroevoWarning, stacklevel=4)


@functools.cache
def installed() -> Registry:
    """The registry of this process. pluggy's own loader would stop at the first broken entry point."""
    registry = Registry()
    points = {f"{p.dist.name if p.dist else p.module}:{p.name}": p for p in entry_points(group="neuroevo")}
    # This distribution goes first, so that installing a package never changes what a name means.
    for name in sorted(points, key=lambda name: (not name.startswith(_OURS), name)):
        try:
            registry.add(points[name].load(), name)
        except (Exception, SystemExit) as error:
            _warn(f"Plugin {name!r} is broken and was skipped: {error!r}")
    return registry


def register(plugin: object, name: str | None = None) -> None:
    """Add a module or an object with hooks, as from a notebook. It replaces an earlier one of its name."""
    name = name or getattr(plugin, "__name__", f"{type(plugin).__module__}.{type(plugin).__name__}")
    if ":" in (installed().manager.get_name(plugin) or ""):  # Its entry point has added it.
        return
    installed().remove(name)
    try:
        installed().add(plugin, name)
    except Exception as error:
        hooks = ", ".join(KINDS.values())
        raise InputError(
            f"Plugin {name!r} cannot be registered: {error!r}. Give a module or an instance whose hooks "
            f"({hooks}) take no arguments and return a dict."
        ) from error


def names(kind: str) -> list[str]:
    return list(installed().entries[kind])


def find(kind: str, name: str) -> Any:
    """The family, optimizer, selector, dataset function, exporter or reader called `name`."""
    if callable(name):
        raise InputError(f"There is no {kind} {name!r}. Give it a name with ne.register, and pass that name.")
    if name not in names(kind):
        raise unknown(kind, name, names(kind))
    plugin, target = installed().entries[kind][name]
    try:
        return pkgutil.resolve_name(target) if isinstance(target, str) else target
    except Exception as error:
        file, line, *_ = traceback.extract_tb(error.__traceback__)[-1]
        raise InputError(
            f"The {kind} {name!r} of plugin {plugin!r} is broken: {error!r}, at {file}:{line}. "
            "Mend or reinstall it, or choose another."
        ) from error


def parse(kind: str, text: Any) -> tuple[Any, dict[str, Any]]:
    """The name and the options in a text such as "qiea:crossover=0.9,quantum=5"."""
    if not isinstance(text, str) or text in names(kind) or ":" not in text:
        return text, {}
    name, _, options = text.partition(":")
    pairs = [each.partition("=") for each in re.split(r",\s*(?=\w+=)", options)]
    if not all(key and value for key, _, value in pairs):
        raise InputError(
            f"The {kind} {text!r} has no options after its colon. Write them as {name}:KEY=VALUE,KEY=VALUE."
        )
    return name, {key: value_of(value) for key, _, value in pairs}


def provider(kind: str, text: str) -> Entry:
    """Who provides what `text` names."""
    return installed().entries[kind][parse(kind, text)[0]]


def configured(kind: str, text: Any) -> tuple[Any, dict[str, Any]]:
    """What `text` names, and the options that it carries."""
    name, options = parse(kind, text)
    return find(kind, name), options


def names_dataset(source: str | os.PathLike[str]) -> bool:
    """Whether `source` is a dataset's name, and not a path. A file of that name comes first."""
    source = os.fspath(source)
    if source in names("dataset"):
        return not os.path.isfile(source)
    if not os.path.exists(source) and not os.path.splitext(source)[1]:
        raise unknown("file or dataset", source, names("dataset"))
    return False


def load_dataset(name: str) -> "Dataset":
    """The dataset that a plugin provides as `name`, with its published split."""
    if not callable(load := find("dataset", name)):
        raise InputError(
            f"The dataset {name!r} must be a function that returns it. Mend its plugin, or choose another."
        )
    return load()
