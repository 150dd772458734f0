"""The stored results as Markdown."""

from collections.abc import Callable
from functools import partial
from statistics import median

import layer_table
from job import Record
from markdown_table import NOTHING, Columns, table
from network import TOLERANCE
from peers import PEERS
from race import ratios, with_spread
from standings import MAIN_TITLES, TITLES, fastest, gflops, ours, share_of_peak, speed


def is_right(error: float | None) -> bool:
    return error is not None and error <= TOLERANCE


def error_text(error: float | None) -> str:
    if error is None:
        return "**refused**"
    return f"{error:.1e}" if is_right(error) else f"**{error:.1e}, wrong**"


def megabytes(size: int) -> str:
    return f"{size / 1e6:.2f}"


def milliseconds(contestant: Record) -> str:
    ms = median(contestant["times"])
    return f"{ms:.2f}" if ms >= 1 else f"{ms:.3g}"


def speed_text(titles: list[str], result: Record) -> str:
    peer = fastest(result, *titles)
    if not peer:
        return NOTHING
    return with_spread(speed(result, *titles)) + ("" if is_right(peer["error"]) else ", inexact")


def untuned_speed(result: Record) -> str:
    peer = fastest(result, *MAIN_TITLES)
    return with_spread(ratios(peer["times"], result["contestants"]["untuned"]["times"])) if peer else NOTHING


def our_error(name: str, result: Record) -> str:
    return error_text(result["errors"][name]) if name in result["errors"] else NOTHING


def peer_cell(title: str, cell: Callable[[Record], str], result: Record) -> str:
    peer = fastest(result, title)
    return cell(peer) if peer else NOTHING


def for_peers(cell: Callable[[Record], str]) -> Columns:
    return {title: partial(peer_cell, title, cell) for title in TITLES}


def for_all(cell: Callable[[Record], str]) -> Columns:
    return JOB | {"ours": lambda r: cell(ours(r))} | for_peers(cell)


def size_text(contestant: Record) -> str:
    runtime = f" + {contestant['runtime_bytes'] / 1e6:.0f}" if contestant["runtime_bytes"] else ""
    return f"{contestant['file_bytes'] / 1e6:.1f}{runtime}"


JOB: Columns = {"model": lambda r: r["name"], "threads": lambda r: r["threads"]}
SPEED: Columns = JOB | {
    "ours, ms": lambda r: milliseconds(ours(r)),
    "faster of ONNX Runtime and OpenVINO": partial(speed_text, MAIN_TITLES),
    **{title: partial(speed_text, [title]) for title in TITLES if title not in MAIN_TITLES},
    "untuned, against the faster": untuned_speed,
    "peak, GFLOP/s": lambda r: f"{median(r['peak_gflops']):.0f}",
    "share of peak": lambda r: with_spread(share_of_peak(r, ours(r)), ".0%"),
}
TIMES = for_all(lambda c: f"{milliseconds(c)} ({median(c['cores']):.1f})")
AGREEMENT: Columns = JOB | {
    "untuned": partial(our_error, "untuned"),
    "tuned": partial(our_error, "tuned"),
    "new weights, `--require-tuned`": partial(our_error, "retrained"),
    **for_peers(lambda c: f"{c['error']:.1e}"),
}
TASK: Columns = JOB | {
    "untuned, ms": lambda r: milliseconds(r["contestants"]["untuned"]),
    "ms": lambda r: with_spread(ours(r)["times"], ".3g"),
    "GFLOP/s": lambda r: f"{median(gflops(r, ours(r))):.1f}",
    "share of peak": lambda r: with_spread(share_of_peak(r, ours(r)), ".0%"),
    "difference from untuned": partial(our_error, "tuned"),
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
        "Each peer's time over ours, round by round: the median and the quartiles. An inexact peer is "
        "outside our tolerance. The share of peak counts the direct method's work, so it can pass 100%.",
        SPEED,
        "network",
    ),
    (
        "Milliseconds, with the busy cores in brackets. Fewer cores than threads mean that an engine does "
        "not use them all, or that the machine had other work.",
        TIMES,
        "network",
    ),
    ("The largest difference from ONNX Runtime, as a share of the largest output.", AGREEMENT, "network"),
    (
        "Size in MB: our library with its weights; a peer's model file + its package's native code.",
        for_all(size_text),
        "network",
    ),
    (
        "Start-up in milliseconds, once: from loading the library or the peer's model to the first result. "
        "Importing a peer's package is left out.",
        for_all(lambda c: f"{c['start_ms']:.1f}"),
        "network",
    ),
    (
        "Peak resident memory in MB through loading and two runs, above that of Python with NumPy.",
        for_all(lambda c: f"{c['peak_bytes'] / 1e6:.1f}"),
        "network",
    ),
    (
        "The library's working memory, against the live tensors with inputs and outputs.",
        MEMORY,
        "network",
    ),
    ("Single kernels on one thread, against one core's multiply-add peak.", PEAK, "kernel"),
    ("Single tasks of networks, with warm caches. A time includes Python's call.", TASK, "task"),
]


def versions(results: list[Record]) -> str:
    names = [result["versions"] for result in results]
    for result in results:
        raced = {title: fastest(result, title) for title in TITLES if result["kind"] == "network"}
        names += [f"{title} {peer['version']}" for title, peer in raced.items() if peer]
    return f"{', '.join(dict.fromkeys(names))}."


def absences(results: list[Record]) -> list[str]:
    lines = [
        f"- {result['name']}: {PEERS[name].title}{' for transformers' * PEERS[name].is_for_transformers} "
        f"{record['absent']}"
        for result in results
        for name, record in result.get("contestants", {}).items()
        if "absent" in record
    ]
    return ["Peers that did not race:", "\n".join(dict.fromkeys(lines))] if lines else []


def markdown(results: list[Record], has_layers: bool) -> str:
    parts = []
    for machine in dict.fromkeys(result["machine"] for result in results):
        own = [result for result in results if result["machine"] == machine]
        parts += [f"## {machine}", versions(own)]
        for caption, columns, kind in TABLES:
            if rows := [result for result in own if result["kind"] == kind]:
                parts += [caption, table(columns, rows)]
        if rows := [result for result in own if result["tuning"]]:
            parts += [
                "Tuning. Memory is resident memory, summed over all of its processes.",
                table(TUNING, rows),
            ]
        parts += absences(own)
        for result in own:
            if has_layers and "layers" in result:
                parts += layer_table.markdown(result)
    return "\n\n".join(parts)
