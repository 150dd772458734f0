"""The tables of a model on a thread count: one for each length, with a row for each engine."""

from statistics import median

from bench.shared.markdown_table import NOTHING, Columns, table
from bench.shared.results import Record
from timing import ratios

# Engines with the same 4-bit weights differ by the rounding of activations, which stays well below this.
MAX_DISTANCE = 0.25
LEGEND = """\
A speed is the fastest peer's time over this engine's; with * the two were not timed in the same rounds.
Needed are the packed weights and the live cache. The share of bandwidth counts one reading of them.
Distances are of the prompt's last logits from ONNX Runtime's, and from those that the steps end in."""


def speed(row: Record, rows: list[Record], key: str) -> str:
    peers = [other for other in rows if not other["engine"].startswith("ours")]
    if not peers:
        return NOTHING
    fastest = min(peers, key=lambda peer: median(peer[key]))
    if fastest["run"] != row["run"]:
        return f"{median(fastest[key]) / median(row[key]):.2f}*"
    return f"{median(ratios(fastest[key], row[key])):.2f}"


def bandwidth_share(row: Record) -> str:
    """Of the best that any round measured, since a disturbed probe would flatter the steps."""
    bandwidth = max(row["bytes_per_ms"])
    return f"{row['needed_bytes'] / median(row['step_ms']) / bandwidth:.0%} of {bandwidth / 1e6:.1f} GB/s"


def columns(rows: list[Record]) -> Columns:
    return {
        "engine": lambda row: row["engine"],
        "prompt ms": lambda row: f"{median(row['prompt_ms']):,.0f}",
        "prompt speed": lambda row: speed(row, rows, "prompt_ms"),
        "step ms": lambda row: f"{median(row['step_ms']):.2f}",
        "step speed": lambda row: speed(row, rows, "step_ms"),
        "of bandwidth": bandwidth_share,
        "resident MB": lambda row: f"{row['resident_bytes'] / 1e6:,.0f}",
        "over needed": lambda row: f"{row['resident_bytes'] / row['needed_bytes']:.2f}",
        "first token ms": lambda row: f"{median(row['first_token_ms']):,.0f}",
        "distances": lambda row: f"{row.get('distance', float('nan')):.3f}, {row['step_distance']:.3f}",
    }


def rows_by_length(result: Record) -> dict[int, list[Record]]:
    rows: dict[int, list[Record]] = {}
    for engine, record in sorted(result["engines"].items()):
        for length in filter(str.isdigit, record):
            row = record[length] | {"engine": engine, "first_token_ms": record["first_token_ms"]}
            rows.setdefault(int(length), []).append(row)
    return dict(sorted(rows.items()))


def is_right(result: Record) -> bool:
    rows = [row for rows in rows_by_length(result).values() for row in rows]
    return all(row.get(key, 0) < MAX_DISTANCE for row in rows for key in ("distance", "step_distance"))


def render(results: list[Record]) -> str:
    parts = [
        f"### {result['name']}, {length} tokens, threads: {result['threads']}\n\n{table(columns(rows), rows)}"
        for result in results
        for length, rows in rows_by_length(result).items()
    ]
    return "\n\n".join([*parts, LEGEND])
