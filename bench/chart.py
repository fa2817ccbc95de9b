"""python -m bench.chart OUT.svg FILE.json...: draws GPU rows against their best rivals.

Where files repeat a row, the first gives Plait's time, and later ones add their rivals.
"""

import json
import re
import sys
from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bench.harness import Row

# Each bar's title, and a pattern for the operations of its rows.
GROUPS = {
    "Coordinate sort": "sort",
    "Kernel map": "(3x3x3|5x5x5) map",
    "Convolution, float16": r".* float16 \d+",
    "MinkUNet": "MinkUNet .*",
    "Detector backbone": "detector .*",
    "Exact kNN": r"(1M|10k|32k|124k)-[\dkM-]+",
    "EmbedSOM": "embedsom, uniform",
    "An epoch of a SOM, as k-means": "train_som, one epoch",
    "Shuffled COO to CSR": "shuffled COO to CSR",
    "CSR to CSC": "CSR to CSC",
    "CSR times a vector, planned": "CSR @ vector",
    "CSR times a vector, with no plan": "CSR, no plan @ vector",
    "CSR times 64 columns, planned": "CSR @ 64 columns",
}
WIN, LOSS = "#08519c", "#cb181d"


def read_rows(files: tuple[str, ...]) -> list[Row]:
    rows: dict[tuple[str, str], Row] = {}
    for name in files:
        for fields in json.loads(Path(name).read_text())["rows"]:
            row = Row(**fields)
            if not row.correct:
                raise SystemExit(f"{name}: {row.operation} on {row.workload} has a wrong answer")
            rows.setdefault((row.operation, row.workload), row).rivals.update(row.rivals)
    return list(rows.values())


def main(output: str, *files: str) -> None:
    rows = read_rows(files)
    figure = Figure((8.5, 6), layout="constrained")
    axes = figure.add_subplot(xscale="log")
    labels: list[str] = []
    for title, pattern in GROUPS.items():
        chosen = [row for row in rows if row.ranking() and re.fullmatch(pattern, row.operation)]
        if not chosen:
            continue
        place, gains, rivals = len(labels), [], set()
        for row in chosen:
            milliseconds, rival, recorded = row.ranking()[0]
            gains.append(milliseconds / row.median_ms)
            rivals.add(rival)
            color = WIN if gains[-1] >= 1 else LOSS
            face = "none" if recorded else color
            axes.plot(gains[-1], place, "o", markersize=4, color=color, markerfacecolor=face)
        mean = geometric_mean(gains)
        axes.barh(place, mean - 1, 0.6, left=1, color=WIN if mean >= 1 else LOSS, alpha=0.25)
        text = f"{mean:.1f}x" if mean >= 1 else f"{mean:.2f}x"
        axes.text(1.01, place, text, va="center", transform=axes.get_yaxis_transform())
        labels.append(f"{title}\nagainst {', '.join(sorted(rivals, key=str.lower))}")
    axes.set_yticks(range(len(labels)), labels, fontsize=8)
    axes.set_xticks([0.25, 0.5, 1, 2, 4, 8, 16], ["1/4", "1/2", "1", "2", "4", "8", "16"])
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("Times as fast as the best rival: each input, and the geometric mean")
    axes.set_title(json.loads(Path(files[0]).read_text())["hardware"])
    key = {
        "Rival timed in the same run": (WIN, WIN),
        "Rival's time recorded in another run": (WIN, "none"),
        "Plait is slower": (LOSS, "none"),
    }
    marks = [Line2D([], [], marker="o", ls="", color=c, mfc=face) for c, face in key.values()]
    figure.legend(marks, key, loc="outside lower center", ncols=3, fontsize=8, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "plait"}):
        figure.savefig(output, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
