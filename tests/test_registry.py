import functools
import subprocess
import sys

import pytest

import neuroevo as ne
from neuroevo import registry


def source(hook="neuroevo_optimizers()", body="return {'theirs': dict}", mark="@ne.hookimpl"):
    return f"import neuroevo as ne\n{mark}\ndef {hook}:\n    {body}\n"


@pytest.fixture(autouse=True)
def fresh_registry(monkeypatch):
    monkeypatch.setattr(registry, "installed", functools.cache(registry.installed.__wrapped__))


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a one-module distribution on the path, as pip would."""
    modules = []

    def install(name, text):
        (tmp_path / f"{name}.py").write_text(text)
        info = tmp_path / f"{name}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[neuroevo]\nmain = {name}\n")
        monkeypatch.syspath_prepend(tmp_path)
        modules.append(name)

    yield install
    for name in modules:
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("import a_missing_module", "a_missing_module"),
        ("def broken(:", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        (source(body="raise RuntimeError('no licence')"), "no licence"),
        (source(body="raise SystemExit(3)"), "SystemExit"),
        (source(body="return ['theirs']"), "must return a dict"),
        (source(body="return {dict: 'theirs'}"), "must return a dict"),
        (source(mark=""), "@neuroevo.hookimpl"),
        (source() + source("neuroevo_optimisers()"), "neuroevo_optimisers"),
        (source("neuroevo_selectors(config)") + source("neuroevo_optimisers()"), "config"),
    ],
    ids=["import", "syntax", "exit", "hook", "hook exit", "list", "keys", "unmarked", "misspelt", "argument"],
)
def test_a_broken_plugin_is_named_and_the_rest_keep_working(install, text, cause):
    install("bad_plugin", text)
    install("good_plugin", source(body="return {'good': 'collections:Counter'}"))
    with pytest.warns(ne.NeuroevoWarning, match=f"(?s)'bad_plugin:main' is broken.*{cause}") as caught:
        names = registry.names("optimizer")
    assert not any("good_plugin" in str(warning.message) for warning in caught)
    assert "theirs" not in names
    assert registry.find("optimizer", "good").__name__ == "Counter"
    assert registry.find("optimizer", "qiea").__name__ == "QIEA"


def test_a_duplicate_name_stays_with_the_built_in(install):
    install("a_plugin", source(body="return {'qiea': dict, 'theirs': list}"))
    with pytest.warns(ne.NeuroevoWarning, match="'a_plugin:main' repeats the optimizer 'qiea' of 'neuroevo-"):
        assert registry.find("optimizer", "qiea").__name__ == "QIEA"
    assert registry.find("optimizer", "theirs") is list


def test_a_broken_lazy_target_fails_only_when_it_is_used(install):
    install("lazy_plugin", source(body="return {'theirs': 'a_missing_module:Class'}"))
    assert "theirs" in registry.names("optimizer")
    with pytest.raises(ne.InputError, match=r"'theirs' of plugin 'lazy_plugin:main'.*a_missing_module"):
        registry.find("optimizer", "theirs")


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(ne.InputError, match=r"no optimizer 'cmeas'\. Did you mean 'cmaes'"):
        registry.find("optimizer", "cmeas")


@pytest.mark.filterwarnings("error:Plugin .*Cell")
def test_running_a_notebook_cell_again_replaces_its_plugin():
    for version in ["first", "second"]:

        class Cell:
            provided = (("mine", lambda version=version: version), (version, dict))

            @ne.hookimpl
            def neuroevo_datasets(self):
                return dict(self.provided)

        ne.register(Cell())
        assert ne.load_dataset("mine") == version
    assert "first" not in registry.names("dataset")


def test_a_refused_plugin_raises_and_leaves_nothing_behind():
    class Misspelt:
        @ne.hookimpl
        def neuroevo_dataset(self):
            return {"mine": dict}

    class Mended:
        @ne.hookimpl
        def neuroevo_datasets(self):
            return {"mine": dict}

    with pytest.raises(ne.InputError, match=r"Misspelt' cannot be registered.*'neuroevo_dataset'"):
        ne.register(Misspelt())
    with pytest.raises(ne.InputError, match="Give a module or an instance"):
        ne.register(Mended)
    ne.register(Mended())
    assert ne.load_dataset("mine") == {}


def test_plugins_of_one_class_name_in_two_modules_both_stay():
    for module in ("first", "second"):
        hook = ne.hookimpl(lambda self, module=module: {module: dict})
        ne.register(type("Plugin", (), {"__module__": module, "neuroevo_datasets": hook})())
    assert {"first", "second"} <= set(registry.names("dataset"))


def test_registering_an_installed_plugin_changes_nothing(install):
    install("my_plugin", source())
    ne.register(__import__("my_plugin"))
    assert registry.installed().entries["optimizer"]["theirs"].plugin == "my_plugin:main"


def test_one_unmarked_hook_among_several_is_named(install):
    install("my_plugin", source() + source("neuroevo_selectors()", mark=""))
    with pytest.warns(ne.NeuroevoWarning, match="neuroevo_selectors of plugin 'my_plugin:main' is not used"):
        assert "theirs" in registry.names("optimizer")


def test_a_name_may_carry_options():
    found = registry.parse("optimizer", "cmaes:start=[0.1, 0.2],sigma=0.1, rule=a:b,on=False")
    assert found == ("cmaes", {"start": [0.1, 0.2], "sigma": 0.1, "rule": "a:b", "on": False})
    with pytest.raises(ne.InputError, match="KEY=VALUE"):
        registry.parse("optimizer", "cmaes:0.1")


def test_listing_the_names_imports_no_heavy_library():
    code = "import sys; from neuroevo import registry; registry.names('optimizer'); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "neuroevo_plugins.optimizers" in imported.split()
    assert not {"cmaes", "optuna", "numba", "pandas"} & set(imported.split())
