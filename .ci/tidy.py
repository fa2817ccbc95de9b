"""tidy.py CLANG_TIDY BUILD [FILE...]: checks the given files, or all of a build's."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def cuda_flags() -> list[str]:
    toolkit = Path(shutil.which("nvcc") or "nvcc").resolve().parent.parent
    flags = ["-x", "cuda", "--cuda-host-only", "-nocudalib", "-Wno-unknown-cuda-version"]
    flags += ["-include", str(ROOT / ".ci" / "tidy_cuda.h")]
    return [*flags, f"--cuda-path={toolkit}", "-isystem", str(toolkit / "include" / "cccl")]


def flags_by_file(build: Path) -> dict[Path, list[str]]:
    """Of a file that is compiled several times, the last command counts."""
    found = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path = Path(entry["file"])
        if (
            not path.is_relative_to(ROOT)
            or path.is_relative_to(build)
            or "site-packages" in path.parts
        ):
            continue
        words = shlex.split(entry["command"])
        flags = ["-std=c++20", *(cuda_flags() if path.suffix == ".cu" else [])]
        for word, following in pairwise(words):
            if word == "-isystem":
                flags += [word, following]
            elif word.startswith(("-D", "-I", "-m")):
                flags.append(word)
        found[path] = flags
    return found


def main() -> int:
    tool, build, *chosen = sys.argv[1:]
    flags = flags_by_file(Path(build).resolve())

    def check(path: Path) -> bool:
        command = [tool, "--quiet", str(path), "--", *flags[path]]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(check, [Path(name).resolve() for name in chosen] or flags))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} files pass")
    return 0 if passed and all(passed) else 1


sys.exit(main())
