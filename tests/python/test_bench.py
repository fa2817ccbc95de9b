"""The benchmark's harness: which rivals a row times, and what it says of the others."""

import importlib
import re

import pytest

from bench.harness import Bench, Rival, Row
from bench.recorded import recorded_for

H100 = "NVIDIA H100 80GB HBM3"
RIVALS = {
    "missing": Rival(lambda: importlib.import_module("no_such_library").run),
    "broken": lambda: 1 / 0,
    "wrong": lambda: 3,
    "right": lambda: 4,
    "approximate": Rival(lambda: lambda: 4.1, check=lambda answer: round(answer) == 4),
}


@pytest.fixture
def row(monkeypatch, tmp_path):
    monkeypatch.setattr(Bench, "time", lambda *_: (1.0, 0.0))
    monkeypatch.setattr(Bench, "_measure_copy", lambda _: 1e9)

    def make(answer=4, skipped=None):
        bench = Bench("cpu", re.compile(""), tmp_path, skipped)
        return bench.row("sum", "2 + 2", lambda: answer, lambda x: x == 4, rivals=RIVALS)

    return make


def test_a_rival_without_a_time_is_explained_on_its_row(row):
    result = row()
    assert result.correct
    assert list(result.rivals) == ["right", "approximate"]
    assert "missing: cannot import no_such_library" in str(result)
    assert "broken: failed with ZeroDivisionError" in str(result)
    assert "wrong: wrong answer" in str(result)


def test_a_wrong_answer_of_plait_marks_its_row(row):
    assert not row(answer=5).correct
    assert "PLAIT GAVE A WRONG ANSWER" in str(row(answer=5))


def test_skipped_rivals_are_not_tried(row):
    assert list(row(skipped=re.compile("right")).rivals) == ["approximate"]
    alone = row(skipped=re.compile(""))
    assert alone.rivals == alone.failures == {}


def test_the_best_rival_is_the_fastest_of_timed_and_recorded_ones():
    names = "1M-256-16-16", "uniform"
    result = Row(*names, 1.0, 0.0, rivals={"PyTorch": 14.0}, recorded=recorded_for(*names, H100))
    assert result.ranking()[0] == (2.58, "FlashLib", True)
    result.rivals["FlashLib"] = 2.5
    assert result.ranking()[0] == (2.5, "FlashLib", False)
    assert recorded_for(*names, "NVIDIA H100 PCIe") == {}
