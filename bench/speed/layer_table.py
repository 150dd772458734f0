"""A network's profile as Markdown: a row for each task, the furthest from its roofline first."""

from bench.shared.markdown_table import NOTHING, Columns, table
from bench.shared.results import Record

SUMMED = ["ms", "flops", "compute_ms", "memory_ms", "peer_ms"]


def roofline_ms(row: Record) -> float:
    return float(max(row["compute_ms"], row["memory_ms"]))


COLUMNS: Columns = {
    "task": lambda row: row.get("number", NOTHING),
    "name": lambda row: row["task"],
    "first node": lambda row: row["nodes"].partition(", ")[0],
    "calls": lambda row: row["calls"],
    "ms": lambda row: f"{row['ms']:.4f}",
    "GFLOP/s": lambda row: f"{row['flops'] / row['ms'] / 1e6:.0f}",
    "roofline, ms": lambda row: f"{roofline_ms(row):.4f}",
    "bound by": lambda row: "memory" if row["memory_ms"] > row["compute_ms"] else "arithmetic",
    "share of roofline": lambda row: f"{roofline_ms(row) / row['ms']:.0%}",
    "OpenVINO, ms": lambda row: f"{row['peer_ms']:.4f}" if row["peer_ms"] else NOTHING,
    "over ours": lambda row: f"{row['peer_ms'] / row['ms']:.2f}" if row["peer_ms"] else NOTHING,
}


def by_task(kernels: list[Record]) -> list[Record]:
    rows = []
    for key in dict.fromkeys(kernel["key"] for kernel in kernels):
        calls = [kernel for kernel in kernels if kernel["key"] == key]
        sums = {name: sum(kernel.get(name, 0) for kernel in calls) for name in SUMMED}
        rows.append(calls[0] | sums | {"calls": len(calls)})
    return sorted((row for row in rows if row["ms"]), key=lambda row: roofline_ms(row) - row["ms"])


def markdown(result: Record) -> list[str]:
    rows = by_task(result["layers"]["kernels"])
    ms, peer_ms = (sum(row[name] for row in rows) for name in ("ms", "peer_ms"))
    caption = (
        f"In all {ms:.3f} ms, against rooflines of {sum(map(roofline_ms, rows)):.3f} and OpenVINO's "
        f"{peer_ms:.3f}, with {result['layers']['unmatched_ms']:.3f} more in nodes that match none of ours. "
        "A roofline is the longer of the arithmetic at peak and one pass over every operand but for "
        "tables to look up in. The two profiles are taken one after the other, not interleaved."
    )
    return [f"### {result['name']}, threads {result['threads']}", caption, table(COLUMNS, rows)]
