import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [
    p
    for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if EXAMPLE.search(p.read_text())
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_and_their_assertions_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(EXAMPLE.findall(page.read_text()))
    assert "assert" in code
    exec(compile(code, str(page), "exec"), {"__name__": "__main__"})
