"""Everything public has a docstring that names its arguments and result, and its examples run."""

import doctest
import enum
import inspect
import re

import pytest
from test_public_surface import exports

# What a newcomer calls first. Each of these must have an example.
MAIN = """
    arg_sort_coordinates query_sorted_index_with_offsets kernel_offsets downsample voxelize
    sparse_conv knn radius_neighbors KnnIndex train_som embedsom curve_keys SpaceFillingCurve
    permute TensorPermutation io.read_points io.read_table sparse.Tensor sparse.TensorFormat
    sparse.matmul sparse.Matmul nn.SparseTensor nn.SparseConv sklearn.NearestNeighbors
    sklearn.EmbedSOM dask.knn dask.voxelize Network
"""


def is_ours(value):
    return getattr(value, "__module__", "").startswith("plait")


def public():
    """Each public function, class, method and property, once, by its path."""
    found = {}
    for value in exports().values():
        if not (inspect.isclass(value) or inspect.isfunction(value)) or not is_ours(value):
            continue
        path = f"{value.__module__}.{value.__name__}"
        found.setdefault(value, path)
        for base in filter(is_ours, getattr(value, "__mro__", ())):
            for name in vars(base):
                member = inspect.getattr_static(value, name)
                member = getattr(member, "fget", getattr(member, "__func__", member))
                if name[0] != "_" and inspect.isfunction(member) and is_ours(member):
                    found.setdefault(inspect.unwrap(member), f"{path}.{name}")
    return {path: value for value, path in found.items()}


for extra in ("dask", "sklearn", "torch"):
    pytest.importorskip(extra)
PUBLIC = public()


def section(text, title):
    """The indented lines under a heading such as "Args:"."""
    return "".join(re.findall(rf"(?m)^(?:{title}):\n((?:    .*\n|\n)+)", text + "\n"))


def gaps(value):
    """What the docstring of a function or class lacks."""
    text = inspect.cleandoc(value.__doc__ or "")
    if not text:
        return ["a docstring"]
    if inspect.isclass(value) and issubclass(value, tuple):
        names, title = value._fields, "Attributes"
    elif inspect.isclass(value):
        made = not issubclass(value, enum.Enum) and is_ours(value.__init__)
        names, title = inspect.signature(value.__init__).parameters if made else (), "Args"
        text += "\n\n" + inspect.cleandoc(value.__init__.__doc__ or "")  # help() shows both
    else:
        names, title = inspect.signature(value).parameters, "Args"
    entries = re.findall(r"(?m)^    ([\w*, ]+):", section(text, title))
    named = {"self", "cls", *re.findall(r"\w+", " ".join(entries))}
    missing = [name for name in names if name not in named]
    # The summary of a property, or of any function without arguments, may be its result.
    if inspect.isfunction(value) and set(names) - {"self", "cls"}:
        result = inspect.signature(value).return_annotation
        if str(result).removeprefix("typing.") not in ("None", "NoReturn"):
            missing += [] if section(text, "Returns|Yields") else ["its result"]
    return missing


def test_every_docstring_names_each_argument_and_the_result():
    assert {"plait.sparse_conv", "plait.sparse.Tensor.from_coo"} <= PUBLIC.keys()
    assert {path: missing for path, value in PUBLIC.items() if (missing := gaps(value))} == {}


def test_a_gap_is_found():
    def scale(values, factor) -> list:
        """Multiplies values by a factor.

        Args:
            values: The numbers.
        """

    assert gaps(scale) == ["factor", "its result"]


def test_the_main_names_have_an_example():
    assert [name for name in MAIN.split() if ">>>" not in PUBLIC[f"plait.{name}"].__doc__] == []


@pytest.mark.parametrize("path", [p for p, value in PUBLIC.items() if ">>>" in str(value.__doc__)])
def test_example(path):
    value = PUBLIC[path]
    names = {value.__name__: value}  # an example imports all but what it describes
    example = doctest.DocTestParser().get_doctest(value.__doc__, names, path, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert failed == 0 < attempted
