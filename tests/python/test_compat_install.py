"""Programs that import the real libraries' names, and get Plait's."""

import importlib
import importlib.util
import os
import pkgutil
import subprocess
import sys
import types
from pathlib import Path

import pytest

import plait.compat
from plait.compat._install import SERVED


@pytest.fixture
def uninstalled(monkeypatch):
    """Hides the real libraries, which other tests import, and undoes `install` afterwards."""

    def served():
        return [name for name in sys.modules if name.partition(".")[0] in SERVED]

    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    hidden = {name: sys.modules.pop(name) for name in served()}
    yield
    for name in served():
        del sys.modules[name]
    sys.modules.update(hidden)


@pytest.fixture
def installed(uninstalled):
    plait.compat.install()


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize("library", SERVED)
def test_every_submodule_is_plaits_own_module(library):
    package = importlib.import_module(SERVED[library])
    found = [
        module.name for module in pkgutil.walk_packages(package.__path__, SERVED[library] + ".")
    ]
    assert found
    for name in [SERVED[library], *found]:
        alias = importlib.import_module(name.replace(SERVED[library], library))
        assert alias is sys.modules[name]
        assert alias.__name__ == alias.__spec__.name == name


@pytest.mark.usefixtures("installed")
def test_a_submodule_does_not_replace_the_function_of_its_name(tmp_path, monkeypatch):
    (tmp_path / "stand_in").mkdir()
    (tmp_path / "stand_in/__init__.py").write_text("from .layer import layer")
    (tmp_path / "stand_in/layer.py").write_text("def layer(): return 3")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(SERVED, "replaced", "stand_in")
    assert importlib.import_module("replaced.layer").layer() == 3
    assert importlib.import_module("replaced").layer() == 3
    for name in "replaced", "replaced.layer", "stand_in", "stand_in.layer":
        del sys.modules[name]


@pytest.mark.usefixtures("installed")
def test_a_detectors_imports():
    assert importlib.util.find_spec("spconv") is not None
    import cumm.tensorview as tv
    import spconv
    import spconv.pytorch as layers
    from spconv.utils import Point2VoxelCPU3d

    assert spconv.__version__ >= "2.0.0"
    assert float(spconv.__version__[2:]) >= 2.2
    assert spconv.constants.ALL_WEIGHT_IS_KRSC
    assert not spconv.constants.FILTER_HWIO
    assert issubclass(layers.SubMConv3d, layers.conv.SparseConvolution)
    assert spconv.utils.Point2VoxelCPU3d is Point2VoxelCPU3d
    assert tv.Tensor.__module__.startswith("plait.")
    assert not hasattr(spconv.utils, "VoxelGenerator")  # by which they tell spconv 1


@pytest.mark.usefixtures("installed")
def test_installing_again_changes_nothing():
    finders, first = len(sys.meta_path), importlib.import_module("spconv")
    plait.compat.install()
    assert (len(sys.meta_path), importlib.import_module("spconv")) == (finders, first)


@pytest.mark.usefixtures("uninstalled")
@pytest.mark.parametrize("library", SERVED)
def test_a_real_library_that_is_imported_already_is_refused(library):
    finders, sys.modules[library] = list(sys.meta_path), types.ModuleType(library)
    with pytest.raises(RuntimeError, match=f"the real {library} is imported already"):
        plait.compat.install()
    assert sys.meta_path == finders


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("import spconv.pytorch.quantization", "torch.autocast"),
        ("from spconv.pytorch.hash import HashTable", "plait.unique_coordinates"),
        ("from spconv.utils import Point2VoxelGPU3d", "PointToVoxel"),
        ("from spconv.pytorch import ops; ops.get_indice_pairs", "plait.window_outputs"),
        ("import spconv.pytorch; spconv.pytorch.SparseConv9d", "lists what it has"),
        ("from spconv.pytorch.core import scatter_nd", "dense"),
        ("from spconv.pytorch.modules import PrintCurrentTime", "torch.profiler"),
        ("import minuet.timers", "lists what it has"),
        ("import cumm.gemm", "lists what it has"),
    ],
)
def test_an_unsupported_name_says_what_to_use(statement, advice):
    with pytest.raises((ImportError, AttributeError), match=f"does not support.*{advice}"):
        exec(statement, {})


def test_a_checkpoint_layout_in_the_environment_is_refused(monkeypatch):
    monkeypatch.setenv("SPCONV_SAVED_WEIGHT_LAYOUT", "RSCK")
    spec = importlib.util.find_spec("plait.compat.spconv.constants")
    with pytest.raises(ValueError, match="not supported.*permute"):
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


# The children look the library up without importing it, which spares each of them PyTorch.
PROGRAM = """
import importlib.util, multiprocessing, os, subprocess, sys

def loader():
    return type(importlib.util.find_spec("spconv").loader).__name__

if __name__ == "__main__":
    print(sys.argv[1:], "torch" in sys.modules, sys.flags.utf8_mode, os.environ["OWN"], loader())
    with multiprocessing.get_context("spawn").Pool(1) as workers:  # as a DataLoader does
        print(workers.apply(loader), flush=True)
    subprocess.run([sys.executable, "-u", "-c", "import train; print(train.loader())"])  # torchrun
    sys.exit(7)
"""


def test_a_program_and_its_children_get_plaits_libraries(tmp_path):
    (tmp_path / "train.py").write_text(PROGRAM)
    (tmp_path / "sitecustomize.py").write_text("import os; os.environ['OWN'] = 'own'")
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    command = [sys.executable, "-Xutf8", "-m", "plait.compat", tmp_path / "train.py", "-m", "a b"]
    done = subprocess.run(
        command, env={**os.environ, "PYTHONPATH": path}, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == [
        "['-m', 'a b'] False 1 own _AliasImporter",
        "_AliasImporter",
        "_AliasImporter",
    ], done.stderr
    assert done.returncode == 7


@pytest.fixture
def launch(monkeypatch):
    """Runs the launcher in this process, and returns the command that it would become."""
    launcher, commands = importlib.import_module("plait.compat.__main__"), []
    monkeypatch.setattr(os, "execv", lambda program, command: commands.append(command[1:]))
    monkeypatch.setenv("PYTHONPATH", "")

    def run(before, after):
        monkeypatch.setattr(sys, "orig_argv", ["python", *before.split(), *after.split()])
        monkeypatch.setattr(sys, "argv", ["__main__.py", *after.split()])
        launcher._main()
        return " ".join(commands.pop())

    return run


@pytest.mark.parametrize(
    ("before", "kept"),
    [
        ("-m plait.compat", ""),
        ("-mplait.compat", ""),
        ("-um plait.compat", "-u "),
        ("-W error -umplait.compat", "-W error -u "),
    ],
)
def test_the_interpreters_options_are_kept(launch, before, kept):
    assert launch(before, "-m tools.train -m 3") == kept + "-m tools.train -m 3"


@pytest.mark.parametrize(("after", "message"), [("", "usage"), ("-I a.py", "put -I before -m")])
def test_a_command_without_a_program_is_refused(launch, after, message):
    with pytest.raises(SystemExit, match=message):
        launch("-m plait.compat", after)


def test_starting_up_is_silent_and_imports_no_library(launch):
    launch("-m plait.compat", "train.py")
    assert Path(os.environ["PYTHONPATH"]).name == "_startup"
    code = "import sys; print({'numpy', 'plait'} & set(sys.modules), sys.meta_path[0].serves_plait)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("set() True\n", "")
