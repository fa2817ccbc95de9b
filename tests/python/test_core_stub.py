"""_core.pyi says what the compiled module has, so that mypy's checks of its callers hold."""

import ast
from pathlib import Path

import plait
from plait import _core

SCALARS = {"bool", "int", "float", "complex", "str"}


def declared(body, prefix=""):
    """The stub's public names. A function has its definition, and anything else None."""
    found = {}
    for node in body:
        if isinstance(node, ast.ClassDef) and node.name[0] != "_":
            found |= {node.name: None, **declared(node.body, f"{node.name}.")}
        elif isinstance(node, ast.FunctionDef):
            is_property = "property" in map(ast.unparse, node.decorator_list)
            found[prefix + node.name] = None if is_property else node
        elif isinstance(node, ast.AnnAssign) and node.target.id[0] != "_":
            found[node.target.id] = None
    return found


def compiled(scope, prefix=""):
    """The same for the module, from the signatures that nanobind records."""
    found = {}
    for name, value in vars(scope).items():
        value = getattr(value, "__func__", value)
        if signatures := getattr(value, "__nb_signature__", None):
            ((text, *_),) = signatures
            found[prefix + name] = ast.parse(f"{text}: ...").body[0]
        elif name[0] != "_":
            found[prefix + name] = None
            found |= compiled(value, f"{name}.") if isinstance(value, type) else {}
    return found


STUB = declared(ast.parse(Path(plait.__file__).with_name("_core.pyi").read_text()).body)
MODULE = compiled(_core)


def parameters(function):
    """The names of the parameters in order, with a star before those that must be named."""
    listed = function.args
    leading = [p.arg for p in listed.posonlyargs + listed.args]
    return [*leading, "*", *(p.arg for p in listed.kwonlyargs), listed.vararg, listed.kwarg]


def types(function):
    listed = [p for p in function.args.args + function.args.kwonlyargs if p.annotation]
    annotations = {p.arg: p.annotation for p in listed} | {"return": function.returns}
    return {name: ast.unparse(node).removesuffix(" | None") for name, node in annotations.items()}


def test_the_stub_has_the_names_and_parameters_of_the_module():
    in_stub, in_module = (
        {name: function and parameters(function) for name, function in side.items()}
        for side in (STUB, MODULE)
    )
    assert in_stub == in_module
    assert "exclude_self" in in_module["KnnIndex.query"]


def test_the_stub_has_the_types_that_the_bindings_convert_to():
    typed = {
        (name, parameter): kind
        for name, function in MODULE.items()
        if function
        for parameter, kind in types(function).items()
        if kind in SCALARS
    }
    assert typed["knn", "validate"] == "bool"
    assert {(name, p): types(STUB[name])[p] for name, p in typed} == typed
