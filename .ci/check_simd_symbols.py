"""check_simd_symbols.py BUILD: fails if the linker could give AVX code to a baseline caller.

That happens when an object built for one instruction set defines a weak function whose name does
not hold the set's tag, since the linker keeps any one copy of it.
"""

import subprocess
import sys
from pathlib import Path

checked = faults = 0
for isa in ("Avx2", "Avx512"):
    for path in Path(sys.argv[1]).glob(f"CMakeFiles/plait_{isa}.dir/**/*.o"):
        checked += 1
        for line in subprocess.check_output(
            ["nm", "-C", "--defined-only", path], text=True
        ).splitlines():
            _, kind, name = line.split(maxsplit=2)
            if kind in "WT" and isa not in name:
                faults += 1
                print(f"{path.name} ({isa}) shares {name}")
print(f"SIMD symbols: {checked} objects, {faults} shared functions")
sys.exit(1 if faults or not checked else 0)
