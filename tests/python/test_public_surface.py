"""Everything public is promised for good, so public_surface.txt lists all of it.

Run as a script, this prints the list anew. Lines may be added to it, but not changed or removed.
"""

import contextlib
import enum
import importlib
import inspect
import io
import pickle
import pkgutil
import re
from pathlib import Path

import pytest

import plait
from plait._cli import main


def exports():
    """Each name without an underscore in each public module, whether `__all__` has it or not."""
    paths = [found.name for found in pkgutil.walk_packages(plait.__path__, "plait.")]
    modules = [importlib.import_module(path) for path in ["plait", *paths] if "._" not in path]
    return {
        f"{module.__name__}.{name}": value
        for module in modules
        for name, value in sorted(vars(module).items())
        if not name.startswith("_")
    }


def home(value):
    return value.__name__ if inspect.ismodule(value) else f"{value.__module__}.{value.__name__}"


def parameters(function):
    listed = inspect.signature(function).parameters.values()
    return str(
        inspect.Signature([p.replace(annotation=p.empty) for p in listed if p.name != "self"])
    )


def described(cls):
    """Its public bases, and the members that they do not give it."""
    public = [base for base in cls.__mro__[1:] if "._" not in home(base) and "plait" in home(base)]
    inherited = {ancestor for base in public for ancestor in base.__mro__}
    own = [base for base in cls.__mro__ if "plait" in home(base) and base not in inherited]
    names = {name for base in own for name in vars(base) if name[0] != "_" or name == "__init__"}
    if issubclass(cls, enum.Enum):
        members = [f"{member.name} = {member.value}" for member in cls]
    elif issubclass(cls, tuple):
        members = cls._fields
    else:
        values = {name: getattr(cls, name) for name in sorted(names)}
        members = [name + (parameters(v) if callable(v) else "") for name, v in values.items()]
    bases = f"({', '.join(base.__name__ for base in public)})" if public else ""
    return [f"class {home(cls)}{bases}", *(f"    {member}" for member in members)]


def usage(*words):
    with contextlib.redirect_stdout(io.StringIO()) as text, pytest.raises(SystemExit):
        main([*words, "--help"])
    return text.getvalue()


def surface():
    lines = []
    for path, value in exports().items():
        if not (inspect.ismodule(value) or inspect.isclass(value) or inspect.isfunction(value)):
            lines.append(path)
        elif home(value) != path:
            lines.append(f"{path} is {home(value)}")
        elif inspect.isclass(value):
            lines += described(value)
        elif inspect.isfunction(value):
            lines.append(path + parameters(value))
    for command in re.search("{(.*?)}", usage())[1].split(","):
        listed = " ".join(re.findall(r"(?m)^  (-.*?)(?:  |$)", usage(command)))
        options = re.findall(r"--?[a-z][a-z-]*", listed)
        lines.append(f"$ plait {command} {' '.join(sorted(options))}")
    return lines


def test_the_public_names_are_those_on_the_list():
    assert surface() == Path(__file__).with_name("public_surface.txt").read_text().splitlines()


def test_every_class_and_function_pickles_by_a_public_path():
    for value in exports().values():
        if inspect.isclass(value) or inspect.isfunction(value):
            assert "._" not in home(value)
            assert pickle.loads(pickle.dumps(value)) is value


if __name__ == "__main__":
    print(*surface(), sep="\n")
