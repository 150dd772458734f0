"""The stored results as Markdown."""

from collections.abc import Callable
from statistics import median

from job import Record
from network import TOLERANCE
from race import ratios, with_spread

Columns = dict[str, Callable[[Record], object]]


def is_right(error: float | None) -> bool:
    return error is not None and error <= TOLERANCE


def error_text(error: float | None) -> str:
    if error is None:
        return "**refused**"
    return f"{error:.1e}" if is_right(error) else f"**{error:.1e}, wrong**"


def megabytes(size: int) -> str:
    return f"{size / 1e6:.2f}"


JOB: Columns = {"model": lambda r: r["name"], "threads": lambda r: r["threads"]}
SPEED: Columns = JOB | {
    "ONNX Runtime, ms": lambda r: f"{median(r['times']['peer']):.2f}",
    "untuned, ms": lambda r: f"{median(r['times']['untuned']):.2f}",
    "tuned, ms": lambda r: f"{median(r['times']['tuned']):.2f}",
    "untuned, speed": lambda r: with_spread(ratios(r["times"]["peer"], r["times"]["untuned"])),
    "tuned, speed": lambda r: with_spread(ratios(r["times"]["peer"], r["times"]["tuned"])),
    # Fewer than the threads: they shared a core, or the machine had other work, and the race was not fair.
    "busy cores, theirs": lambda r: f"{median(r['cores']['peer']):.1f}",
    "ours": lambda r: f"{median(r['cores']['tuned']):.1f}",
}
AGREEMENT: Columns = JOB | {
    "untuned": lambda r: error_text(r["errors"]["untuned"]),
    "tuned": lambda r: error_text(r["errors"]["tuned"]),
    "new weights, `--require-tuned`": lambda r: error_text(r["errors"]["retrained"]),
}
MEMORY: Columns = JOB | {
    "working memory, MB": lambda r: megabytes(r["report"]["working_bytes"]),
    "largest live set, MB": lambda r: megabytes(r["report"]["peak_live_bytes"]),
    "ratio": lambda r: f"{r['report']['working_bytes'] / max(r['report']['peak_live_bytes'], 1):.2f}",
}
PEAK: Columns = {
    "kernel": lambda r: r["name"],
    "peak, GFLOP/s": lambda r: with_spread(r["gflops"]["peak"], ".0f"),
    "tuned, GFLOP/s": lambda r: with_spread(r["gflops"]["tuned"], ".0f"),
    "untuned, share": lambda r: with_spread(ratios(r["gflops"]["untuned"], r["gflops"]["peak"]), ".0%"),
    "tuned, share": lambda r: with_spread(ratios(r["gflops"]["tuned"], r["gflops"]["peak"]), ".0%"),
    "difference from NumPy": lambda r: error_text(max(r["errors"].values())),
}
TUNING: Columns = JOB | {
    "trials": lambda r: r["tuning"]["trials"],
    "failed": lambda r: r["tuning"]["failures"],
    "seconds": lambda r: f"{r['tuning']['seconds']:.0f}",
    "peak memory, MB": lambda r: f"{r['tuning']['peak_bytes'] / 1e6:.0f}",
}

TABLES = [
    (
        "Speed is ONNX Runtime's time over ours, round by round: the median and the quartiles.",
        SPEED,
        "network",
    ),
    ("The largest difference from ONNX Runtime, as a share of the largest output.", AGREEMENT, "network"),
    (
        "The tuned library's working memory, against the live tensors with inputs and outputs.",
        MEMORY,
        "network",
    ),
    ("Single kernels on one thread, against one core's multiply-add peak.", PEAK, "kernel"),
    ("Tuning. Memory is resident memory, summed over all of its processes.", TUNING, "network kernel"),
]


def table(columns: Columns, results: list[Record]) -> str:
    rows = [list(columns), ["---"] * len(columns)]
    rows += [[str(cell(result)).replace("|", r"\|") for cell in columns.values()] for result in results]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def markdown(results: list[Record]) -> str:
    parts = []
    for machine in dict.fromkeys(result["machine"] for result in results):
        own = [result for result in results if result["machine"] == machine]
        parts += [f"## {machine}", *(f"{text}." for text in dict.fromkeys(r["versions"] for r in own))]
        for caption, columns, kinds in TABLES:
            if rows := [result for result in own if result["kind"] in kinds.split()]:
                parts += [caption, table(columns, rows)]
    return "\n\n".join(parts)
