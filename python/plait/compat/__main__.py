"""`python -m plait.compat train.py ...` runs a program as if each process called `install` first.

The process becomes a fresh interpreter, so the program runs exactly as Python runs it, and may set
CUDA_VISIBLE_DEVICES or OMP_NUM_THREADS before PyTorch is imported.
"""

import os
import sys
from pathlib import Path

_USAGE = """\
usage: python -m plait.compat (script.py | -m module | -c code) [argument ...]

Runs a Python program so that it, and every Python process that it starts, gets Plait's interfaces
when it imports spconv, MinkowskiEngine, minuet or torch_cluster."""


def _interpreter_options() -> list[str]:
    """What stood between `python` and `-m plait.compat`, which may be joined to it, as in -um."""
    *options, last = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    letters = (options.pop() if last[0] != "-" else last.removesuffix("plait.compat"))[:-1]
    return options if letters == "-" else [*options, letters]


def _main() -> None:
    arguments = sys.argv[1:]
    if not arguments:
        sys.exit(_USAGE)
    if arguments[0] in ("-h", "--help"):
        print(_USAGE)
        return
    if arguments[0].startswith("-") and arguments[0][:2] not in ("-m", "-c"):
        sys.exit(f"plait.compat: put {arguments[0]} before -m, or after the program\n{_USAGE}")
    if sys.flags.ignore_environment or sys.flags.no_site:
        sys.exit("plait.compat: -E, -I and -S are not supported; call plait.compat.install()")
    folders = str(Path(__file__).with_name("_startup")), os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    os.execv(sys.executable, [sys.executable, *_interpreter_options(), *arguments])


if __name__ == "__main__":
    _main()
