"""python -m bench.chart OUT.svg FILE.json...: draws GPU rows against their best rivals."""

import json
import re
import sys
from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.figure import Figure

from bench.harness import Row
from bench.recorded import with_recorded

GROUPS = {
    "Coordinate sort": "sort",
    "Kernel map": "(3x3x3|5x5x5) map",
    "Convolution, float16": ".* float16 \\d+",
    "Convolution, float32": ".* float32 \\d+",
    "Exact kNN": "(1M|10k|32k|124k)-[\\dkM-]+",
    "EmbedSOM": "embedsom, uniform",
    "Shuffled COO to CSR": "shuffled COO to CSR",
    "CSR to CSC": "CSR to CSC",
    "CSR times a vector": "CSR @ vector",
    "CSR times 64 columns": "CSR @ 64 columns",
}


def main(output: str, *files: str) -> None:
    reports = [json.loads(Path(name).read_text()) for name in files]
    rows = [with_recorded(Row(**row), r["hardware"]) for r in reports for row in r["rows"]]
    figure = Figure((8.5, 4.2), layout="constrained")
    axes = figure.add_subplot(xscale="log")
    labels: list[str] = []
    for title, pattern in GROUPS.items():
        chosen = [row for row in rows if row.rival and re.fullmatch(pattern, row.operation)]
        gains = [(row.rival_ms or 0) / row.median_ms for row in chosen]
        if not gains:
            continue
        mean, place = geometric_mean(gains), len(labels)
        axes.barh(place, mean - 1, 0.6, left=1, color="#9ecae1")
        axes.plot(gains, [place] * len(gains), ".", color="#08519c")
        axes.text(1.01, place, f"{mean:.1f}x", va="center", transform=axes.get_yaxis_transform())
        rivals = {re.sub(r", recorded.*| \d\w*", "", row.rival or "") for row in chosen}
        labels.append(f"{title}\n{', '.join(sorted(rivals))}")
    axes.set_yticks(range(len(labels)), labels, fontsize=8)
    axes.set_xticks([1, 2, 4, 8, 16], ["1", "2", "4", "8", "16"])
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("Times as fast as the best rival: each input, and the geometric mean")
    axes.set_title(reports[0]["hardware"])
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "plait"}):
        figure.savefig(output, metadata={"Date": None})


main(*sys.argv[1:])
