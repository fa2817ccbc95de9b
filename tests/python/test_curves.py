import json
import os
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import plait
from plait import SpaceFillingCurve

ROOT = Path(__file__).parents[2]
# Recorded from Composable Kernel 8e22e1a (MIT licence): see tests/data/snake.md.
RECORDS = json.loads((ROOT / "tests/data/snake.json").read_text())
PARAMETERS = ("lengths", "access_order", "scalars_per_access")


def compile_errors(source):
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", "-xc++", "-"]
    source = '#include "plait/space_filling_curve.hpp"\nusing namespace plait;\n' + source
    done = subprocess.run(
        [*command, f"-I{ROOT / 'include'}"], input=source, capture_output=True, text=True
    )
    assert (done.returncode != 0) == ("error" in done.stderr)
    return [line for line in done.stderr.splitlines() if "error" in line]


def listed(values):
    return ", ".join(map(str, values))


@pytest.mark.parametrize("record", RECORDS, ids=lambda r: "x".join(map(str, r["lengths"])))
def test_the_run_time_curve_gives_the_recorded_sequences(record):
    curve = SpaceFillingCurve(*(record[name] for name in PARAMETERS), record["snake"])
    count = record["num_accesses"]
    assert (curve.ndim, curve.num_accesses) == (len(record["lengths"]), count)
    assert curve.scalars_per_vector == record["scalars_per_vector"]
    assert curve.access_lengths == tuple(record["access_lengths"])
    assert curve.ordered_access_lengths == tuple(record["ordered_access_lengths"])
    assert curve.dim_access_order == tuple(record["access_order"])
    assert curve.indices().tolist() == record["indices"]
    assert [list(curve.index(i)) for i in range(count)] == record["indices"]
    assert [list(curve.forward_step(i)) for i in range(count - 1)] == record["forward_steps"]
    assert [list(curve.backward_step(i)) for i in range(1, count)] == record["backward_steps"]
    assert curve.step_between(0, count - 1) == tuple(record["step_first_to_last"])


def test_the_compile_time_curve_gives_the_recorded_sequences():
    lines = []
    for number, record in enumerate(RECORDS):
        c, last = f"C{number}", record["num_accesses"] - 1
        arguments = listed(f"Seq<{listed(record[name])}>" for name in PARAMETERS)
        lines.append(f"using {c} = SpaceFillingCurve<{arguments}, {json.dumps(record['snake'])}>;")
        claims = [
            f"num_accesses() == {last + 1}",
            f"ndim == {len(record['lengths'])}",
            f"scalars_per_vector == {record['scalars_per_vector']}",
            f"access_lengths == Seq<{listed(record['access_lengths'])}>{{}}",
            f"ordered_access_lengths == Seq<{listed(record['ordered_access_lengths'])}>{{}}",
            f"dim_access_order == Seq<{listed(record['access_order'])}>{{}}",
        ]
        vectors = {f"step_between<0, {last}>": record["step_first_to_last"]}
        for i, index in enumerate(record["indices"]):
            claims.append(f"index_constants<{i}>() == Seq<{listed(index)}>{{}}")
            claims.append(f"position({{{listed(index)}}}) == {i}")
            vectors[f"index<{i}>"] = index
        for i in range(last):
            vectors[f"forward_step<{i}>"] = record["forward_steps"][i]
            vectors[f"backward_step<{i + 1}>"] = record["backward_steps"][i]
        claims += [f"{call}() == {c}::Index{{{listed(v)}}}" for call, v in vectors.items()]
        lines += [f"static_assert({c}::{claim});" for claim in claims]
    lines.append("""
        using Cube = SpaceFillingCurve<Seq<2, 2, 3>>;
        static_assert(Cube::index<6>() == Cube::Index{1, 1, 0});
        static_assert(Cube::to_index_adaptor(6) == Cube::Index{1, 0, 0});
        static_assert(decltype(Cube::index_constants<3>()[Cube::I1])::value == 1 && Cube::I0 == 0);
        static_assert(SpaceFillingCurve<Seq<0, 3>>::num_accesses() == 0);
    """)
    assert compile_errors("\n".join(lines)) == []


@pytest.mark.parametrize(
    ("use", "message"),
    [
        ("<Seq<4, 6>, Seq<1, 1>>::ndim", "must be a permutation"),
        ("<Seq<4, 6>, Seq<0, 2>>::ndim", "must be a permutation"),
        ("<Seq<4, 6>, Seq<0>>::ndim", "one value each for every dimension"),
        ("<Seq<5, 7>, Seq<0, 1>, Seq<2, 3>>::ndim", "must be a multiple"),
        ("<Seq<4>, Seq<0>, Seq<0>>::ndim", "must be positive"),
        ("<Seq<-4>>::ndim", "a length is negative"),
        ("<Seq<65536, 65536>>::ndim", "must fit an int"),
        ("<Seq<2, 3>>::index<6>()", "access is out of range"),
        ("<Seq<2, 3>>::index_constants<-1>()", "access is out of range"),
        ("<Seq<2, 3>>::step_between<0, 6>()", "access is out of range"),
        ("<Seq<2, 3>>::forward_step<5>()", "no forward step from the last"),
        ("<Seq<2, 3>>::backward_step<0>()", "no backward step from the first"),
        ("<Seq<2, 3>>::position(Seq<2, 0>{})", "outside the box"),
    ],
)
def test_misuse_fails_to_compile_and_the_first_error_says_why(use, message):
    assert message in compile_errors(f"auto value = SpaceFillingCurve{use};")[0]


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(1, 3)), min_size=1, max_size=5), st.data())
def test_a_snake_visits_every_block_once_by_single_steps(shape, data):
    counts, block = np.array(shape).T
    curve = SpaceFillingCurve(counts * block, data.draw(st.permutations(range(len(shape)))), block)
    corners = curve.indices()
    assert sorted(map(tuple, corners // block)) == list(np.ndindex(*counts))
    assert (np.abs(np.diff(corners // block, axis=0)).sum(axis=1) == 1).all()
    assert [curve.position(corner + block - 1) for corner in corners] == list(range(len(corners)))
    last = curve.num_accesses - 1
    assert curve.to_index_adaptor(last) == tuple(n - 1 for n in curve.ordered_access_lengths)


def test_odd_and_even_lengths_turn_by_whole_sweeps():
    corners = " ".join("".join(map(str, row)) for row in SpaceFillingCurve((2, 2, 3)).indices())
    assert corners == "000 001 002 012 011 010 110 111 112 102 101 100"


def test_a_curve_may_be_empty_or_huge():
    assert SpaceFillingCurve((3, 0)).indices().shape == (0, 2)
    huge = SpaceFillingCurve((2**31, 2**31))
    assert huge.index(2**62 - 1) == (2**31 - 1, 0)
    with pytest.raises((MemoryError, ValueError)):
        huge.indices()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SpaceFillingCurve(()), "at least one dimension"),
        (lambda: SpaceFillingCurve((4, -1)), "must not be negative"),
        (lambda: SpaceFillingCurve((4, 6), (0, 0)), "permutation of 0 to 1"),
        (lambda: SpaceFillingCurve((4, 6), ()), "permutation of 0 to 1"),
        (lambda: SpaceFillingCurve((5, 7), None, (2, 3)), "multiple"),
        (lambda: SpaceFillingCurve((4, 6), None, (2, 0)), "2 positive numbers"),
        (lambda: SpaceFillingCurve((2**32, 2**32)), "63 bits"),
        (lambda: SpaceFillingCurve((2, 3)).index(6), "below 6, got 6"),
        (lambda: SpaceFillingCurve((2, 3)).step_between(-1, 0), "got -1"),
        (lambda: SpaceFillingCurve((2, 3)).forward_step(5), "no forward step"),
        (lambda: SpaceFillingCurve((2, 3)).backward_step(0), "no backward step"),
        (lambda: SpaceFillingCurve((2, 3)).position((0, 3)), "inside the lengths"),
        (lambda: SpaceFillingCurve((2, 3)).position((0,)), "inside the lengths"),
    ],
)
def test_the_run_time_curve_refuses_misuse(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_keys_come_back_in_the_callers_library(kind):
    cells = kind([[5, 0, 6], [1, 0, 0]], np.int32)
    keys = plait.curve_keys(cells, 3, batch_dims=[0, 1, 2])
    assert kind.host(keys).tolist() == [431, 512 + 1]
    assert kind.host(plait.curve_keys(cells, 3, "morton")).tolist() == [332, 4]
    back = kind.host(plait.curve_coordinates(keys, 3, 3))
    assert back.dtype == np.int32
    assert back.tolist() == [[5, 0, 6], [1, 0, 0]]


def test_hilbert_at_depth_1_is_the_gray_code(on):
    cells = on.host(plait.curve_coordinates(on(np.arange(8)), 3, 1))
    assert (cells @ [4, 2, 1]).tolist() == [0b000, 0b001, 0b011, 0b010, 0b110, 0b111, 0b101, 0b100]


@pytest.mark.parametrize("ndim", [2, 3])
def test_hilbert_moves_one_cell_at_a_time_and_pools_by_a_shift(on, ndim):
    keys = np.arange(2 ** (ndim * 5))
    cells = on.host(plait.curve_coordinates(on(keys), ndim, 5))
    assert (np.abs(np.diff(cells, axis=0)).sum(axis=1) == 1).all()
    assert (on.host(plait.curve_keys(on(cells >> 2), 3)) == keys >> 2 * ndim).all()


def test_strided_input_works(on):
    table = np.random.RandomState(0).randint(0, 1024, (500, 4))
    keys = plait.curve_keys(on(table)[::2, 1:], 10)
    assert (on.host(plait.curve_coordinates(keys[::5], 3, 10)) == table[::10, 1:]).all()


@pytest.mark.parametrize(
    ("cells", "arguments", "error", "message"),
    [
        ([[0.0, 1.0]], {}, TypeError, "int32 or int64"),
        ([[0, 1, 2, 3]], {}, ValueError, r"\[N, 2\] or \[N, 3\]"),
        ([0, 1], {}, ValueError, r"\[N, 2\] or \[N, 3\]"),
        ([[0, 0], [0, -1]], {}, ValueError, "in row 1"),
        ([[16, 0]], {}, ValueError, "from 0 to 15"),
        ([[0, 0]], {"depth": 32}, ValueError, "from 1 to 31"),
        ([[0, 0, 0]], {"depth": 22}, ValueError, "from 1 to 21"),
        ([[0, 0]], {"depth": 0}, ValueError, "from 1 to 31"),
        ([[0, 0]], {"depth": 2**32 + 4}, ValueError, "out of range"),
        ([[0, 0]], {"depth": 4.5}, TypeError, "depth"),
        ([[0, 0]], {"curve": "z"}, ValueError, "morton"),
        ([[0, 0]], {"batch_dims": [0, 2]}, ValueError, "must end at"),
        ([[0, 0]], {"depth": 31, "batch_dims": [0, 0, 0, 1]}, ValueError, "63 bits"),
    ],
)
def test_bad_cells_are_refused(on, cells, arguments, error, message):
    with pytest.raises(error, match=f"curve_keys: .*{message}"):
        plait.curve_keys(on(cells), **{"depth": 4, **arguments})


def test_bad_keys_are_refused(on):
    for keys, ndim, message in [([-1], 2, "negative"), ([0], 4, "2 or 3"), ([[0]], 2, r"\[N\]")]:
        with pytest.raises(ValueError, match=message):
            plait.curve_coordinates(on(keys), ndim, 4)


def test_a_cuda_graph_captures_unchecked_keys(cuda):
    torch = pytest.importorskip("torch")
    cells = torch.zeros((1, 3), dtype=torch.int32, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        keys = plait.curve_keys(cells, 3, validate=False)
    cells[0, 0], cells[0, 2] = 5, 6
    graph.replay()
    assert keys.tolist() == [431]


def test_the_example_draws_three_different_curves():
    pytest.importorskip("matplotlib")
    figure = runpy.run_path(str(ROOT / "examples/curves.py"))["draw"]()
    paths = [np.array(axes.collections[0].get_segments()) for axes in figure.axes]
    assert [path.shape for path in paths] == [(255, 2, 2)] * 3
    assert len({path.tobytes() for path in paths}) == 3
