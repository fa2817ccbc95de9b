"""Everyday algebra, as base classes of `Tensor`."""

from plait.sparse._algebra.arithmetic import Arithmetic
from plait.sparse._algebra.parts import Parts
from plait.sparse._algebra.slots import Slots
from plait.sparse._algebra.transposing import Transposing


class Algebra(Transposing, Arithmetic, Parts, Slots):
    """All the methods that docs/sparse-algebra.md describes."""
