"""Writes the tables and the chart of each processor's stored results into that processor's folder."""

import sys
from operator import itemgetter
from pathlib import Path

from bench.shared.results import Record, load
from bench.speed import tables

# The version of result.json. A result of another version is left out, and is measured again when asked for.
RESULT_FORM = 3


def stored_results(folder: Path) -> list[Record]:
    stored = map(load, folder.glob("*/result.json"))
    return sorted((r for r in stored if r.get("form") == RESULT_FORM), key=itemgetter("name", "threads"))


def write(results: list[Record], folder: Path) -> None:
    (folder / "tables.md").write_text(tables.markdown(results, has_layers=True) + "\n")
    print(f"The tables are in {folder / 'tables.md'}", file=sys.stderr)

    networks = [result for result in results if result["kind"] == "network"]
    if networks:
        from bench.speed import chart  # matplotlib is slow to load, and every step's process would pay for it

        (folder / "summary.md").write_text(tables.summary(networks) + "\n")
        # The chart shows untuned results only if there are no tuned ones.
        chart.draw([result for result in networks if result["tuning"]] or networks, folder / "speed.svg")
        print("summary.md and the chart, speed.svg, are beside them", file=sys.stderr)


def write_all(root: Path, prints_layers: bool) -> list[Record]:
    """Writes every processor's files, prints its tables, and returns the results of all processors."""
    everything = []
    for folder in sorted(root.glob("*/")):
        if results := stored_results(folder):
            print(tables.markdown(results, prints_layers), end="\n\n", flush=True)
            write(results, folder)
            everything += results
    return everything
