"""Draws each peer's time over ours as a small SVG, with a panel for each thread count."""

from pathlib import Path
from statistics import quantiles
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.shared import corpus
from bench.shared.results import Record
from bench.speed.speedups import MAIN_TITLES, TITLES, speed

# As in the table of speeds: each bar stands for the fastest of its peers.
BARS = {f"faster of {' and '.join(MAIN_TITLES)}": MAIN_TITLES} | {
    title: [title] for title in TITLES if title not in MAIN_TITLES
}
COLOURS = ["#0072b2", "#e69f00", "#009e73"]  # distinct to the colour-blind too
BAR_HEIGHT = 0.8 / len(BARS)


def draw_panel(axes: Axes, results: list[Record], names: list[str]) -> None:
    for number, (label, titles) in enumerate(BARS.items()):
        rows = [
            (names.index(result["name"]), *quantiles(speeds, n=4, method="inclusive"))
            for result in results
            if (speeds := speed(result, *titles))
        ]
        if not rows:
            continue
        bars = axes.barh(
            [row + (number + 0.5) * BAR_HEIGHT - 0.4 for row, *_ in rows],
            [middle for _, _, middle, _ in rows],
            BAR_HEIGHT,
            xerr=[[middle - low for _, low, middle, _ in rows], [high - middle for *_, middle, high in rows]],
            error_kw={"linewidth": 0.6},
            color=COLOURS[number % len(COLOURS)],
            label=label,
        )
        axes.bar_label(bars, fmt="%.2f", fontsize=6, padding=2)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.margins(x=0.1)
    axes.set_xlabel("their time over ours (above 1, we are faster)")
    axes.spines[["top", "right"]].set_visible(False)


def draw(results: list[Record], path: Path) -> None:
    names = list(dict.fromkeys(result["name"] for result in results))
    counts = sorted({result["threads"] for result in results})
    # Text stays text, and the same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tuned", "font.size": 8}):
        figure = Figure((1.2 + 3.4 * len(counts), 1.1 + 0.4 * len(names)), layout="constrained")
        panels = figure.subplots(1, len(counts), sharex=True, sharey=True, squeeze=False)[0]
        legend: dict[str, Any] = {}
        for axes, threads in zip(panels, counts, strict=True):
            draw_panel(axes, [result for result in results if result["threads"] == threads], names)
            axes.set_title(f"{threads} thread{'s' * (threads > 1)}")
            legend |= {bars.get_label(): bars for bars in axes.containers if bars.get_label() in BARS}
        labels = {r["name"]: f"{r['name']}\nseen: {corpus.verdict(r['corpus'])}" for r in results}
        panels[0].set_yticks(range(len(names)), list(labels.values()))
        panels[0].invert_yaxis()
        figure.legend(legend.values(), legend, loc="outside upper center", ncols=len(BARS), frameon=False)
        figure.savefig(path, metadata={"Date": None})
