"""The docstrings of the array functions and the layers: their examples run."""

import doctest

import pytest

import plait
from plait import nn

DOCUMENTED = [
    value
    for module in (plait, nn)
    for name, value in sorted(vars(module).items())
    if name[0] != "_" and callable(value) and ">>>" in (value.__doc__ or "")
]


@pytest.mark.parametrize("value", DOCUMENTED, ids=lambda value: value.__name__)
def test_example(value):
    example = doctest.DocTestParser().get_doctest(value.__doc__, {}, value.__name__, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert (failed, attempted > 0) == (0, True)
