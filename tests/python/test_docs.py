"""Runs the manual's Python examples and the tutorials' commands, and compiles its C++ snippets."""

import os
import re
import shlex
import subprocess
import sysconfig
from pathlib import Path

import pytest

from plait._cli import main

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
TUTORIALS = sorted(ROOT.glob("docs/tutorials/*.md"))
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return [code for kind, code in BLOCK.findall(page.read_text()) if kind == language]


def each(pages, language):
    chosen = [page for page in pages if blocks(page, language)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


def run_examples(page):
    code = "\n".join(blocks(page, "python"))
    assert "assert" in code
    exec(compile(code, str(page), "exec"), {"__name__": "__main__"})


@each(PAGES, "python")
def test_a_pages_examples_run_and_their_assertions_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


@each(TUTORIALS, "python")
def test_a_tutorial_ends_in_a_picture_and_its_commands_succeed(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)
    (picture,) = tmp_path.glob("*.png")
    assert picture.read_bytes().startswith(b"\x89PNG")
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *words = shlex.split(line)
        assert program == "plait"
        assert main(words) == 0


@each([*PAGES, ROOT / "CONTRIBUTING.md"], "cpp")
def test_a_pages_cpp_snippets_compile(page, tmp_path):
    """Each snippet is a whole file. One that opens with a path in a comment is saved under that
    path, so that later snippets can include it."""
    folders = [tmp_path / "include", ROOT / "include"]
    if page.name == "CONTRIBUTING.md":  # only this page may use more than the public headers
        import nanobind

        folders += [tmp_path / "src", ROOT / "src", ROOT / "python/bindings", ROOT / "tests/cpp"]
        folders += [nanobind.include_dir(), sysconfig.get_path("include")]
    compiler = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++20", "-fsyntax-only"]
    for code in blocks(page, "cpp"):
        named = re.match(r"// (\S+\.[ch]pp)\n", code)
        path = tmp_path / (named[1] if named else "snippet.cpp")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(code)
        if path.suffix == ".cpp":
            subprocess.run([*compiler, *(f"-I{folder}" for folder in folders), path], check=True)
