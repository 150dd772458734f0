"""The stored results as Markdown."""

from collections.abc import Callable
from functools import partial
from statistics import median

from bench.shared import corpus
from bench.shared.markdown_table import NOTHING, Columns, table
from bench.shared.results import Record
from bench.speed import layer_table
from bench.speed.peers import PEERS
from bench.speed.speedups import MAIN_TITLES, TITLES, fastest, gflops, ours, share_of_peak, speed
from network import TOLERANCE
from timing import ratios, with_spread


def is_right(error: float | None) -> bool:
    return error is not None and error <= TOLERANCE


def error_text(error: float | None) -> str:
    if error is None:
        return "**refused**"
    return f"{error:.1e}" if is_right(error) else f"**{error:.1e}, wrong**"


def megabytes(size: int) -> str:
    return f"{size / 1e6:.2f}"


def milliseconds(engine: Record) -> str:
    ms = median(engine["times"])
    return f"{ms:.2f}" if ms >= 1 else f"{ms:.3g}"


def speed_text(titles: list[str], result: Record) -> str:
    peer = fastest(result, *titles)
    if not peer:
        return NOTHING
    return with_spread(speed(result, *titles)) + ("" if is_right(peer["error"]) else ", inexact")


def untuned_speed(result: Record) -> str:
    peer = fastest(result, *MAIN_TITLES)
    return with_spread(ratios(peer["times"], result["engines"]["untuned"]["times"])) if peer else NOTHING


def trial_rate(result: Record) -> str:
    tuning = result["tuning"]
    return f"{tuning['trials'] / tuning['seconds']:.1f}" if tuning else NOTHING


def our_error(name: str, result: Record) -> str:
    return error_text(result["errors"][name]) if name in result["errors"] else NOTHING


def peer_cell(title: str, cell: Callable[[Record], str], result: Record) -> str:
    peer = fastest(result, title)
    return cell(peer) if peer else NOTHING


def for_peers(cell: Callable[[Record], str]) -> Columns:
    return {title: partial(peer_cell, title, cell) for title in TITLES}


def for_all(cell: Callable[[Record], str]) -> Columns:
    return NETWORK | {"ours": lambda r: cell(ours(r))} | for_peers(cell)


def size_text(engine: Record) -> str:
    runtime = f" + {engine['runtime_bytes'] / 1e6:.0f}" if engine["runtime_bytes"] else ""
    return f"{engine['file_bytes'] / 1e6:.1f}{runtime}"


JOB: Columns = {"model": lambda r: r["name"], "threads": lambda r: r["threads"]}
NETWORK: Columns = {
    "model": JOB["model"],
    "seen": lambda r: corpus.verdict(r["corpus"]),
    "threads": JOB["threads"],
}
SPEEDUPS: Columns = NETWORK | {
    "ours, ms": lambda r: milliseconds(ours(r)),
    "faster of ONNX Runtime and OpenVINO": partial(speed_text, MAIN_TITLES),
    **{title: partial(speed_text, [title]) for title in TITLES if title not in MAIN_TITLES},
    "untuned, against the faster": untuned_speed,
}
SUMMARY = SPEEDUPS | {"trials a second": trial_rate}
SPEED: Columns = SPEEDUPS | {
    "peak, GFLOP/s": lambda r: f"{median(r['peak_gflops']):.0f}",
    "share of peak": lambda r: with_spread(share_of_peak(r, ours(r)), ".0%"),
}
TIMES = for_all(lambda c: f"{milliseconds(c)} ({median(c['cores']):.1f})")
AGREEMENT: Columns = NETWORK | {
    "untuned": partial(our_error, "untuned"),
    "tuned": partial(our_error, "tuned"),
    "new weights, `--require-tuned`": partial(our_error, "retrained"),
    **for_peers(lambda c: f"{c['error']:.1e}"),
}
OVERLAP: Columns = NETWORK | {
    "in a contraction of the same extents": lambda r: f"{r['corpus']['contraction_share']:.0%}",
    "in exactly the same task": lambda r: f"{r['corpus']['task_share']:.0%}",
}
TASK: Columns = JOB | {
    "untuned, ms": lambda r: milliseconds(r["engines"]["untuned"]),
    "ms": lambda r: with_spread(ours(r)["times"], ".3g"),
    "GFLOP/s": lambda r: f"{median(gflops(r, ours(r))):.1f}",
    "share of peak": lambda r: with_spread(share_of_peak(r, ours(r)), ".0%"),
    "difference from untuned": partial(our_error, "tuned"),
}
MEMORY: Columns = NETWORK | {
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
    "trials a second": trial_rate,
    "peak memory, MB": lambda r: f"{r['tuning']['peak_bytes'] / 1e6:.0f}",
}

SPEEDUP_CAPTION = (
    "Each peer's time over ours, so above 1 we are faster: the median over the rounds, with the quartiles "
    'in brackets. "Seen" says whether the cost model was pretrained on the network\'s layers. A peer marked '
    '"inexact" is outside our error tolerance.'
)
# Each table's caption, its columns, and the kind of result that it has a row for.
TABLES = [
    (
        f"{SPEEDUP_CAPTION} The share of peak counts the arithmetic of direct convolutions, so with "
        "Winograd's method it can pass 100%.",
        SPEED,
        "network",
    ),
    (
        "The share of each network's multiply-adds that the pretraining corpus has. By the first figure, a "
        f"network is seen from {corpus.MIN_SEEN_SHARE:.0%} on, and unseen up to "
        f"{corpus.MAX_UNSEEN_SHARE:.0%}.",
        OVERLAP,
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
        timed = {title: fastest(result, title) for title in TITLES if result["kind"] == "network"}
        names += [f"{title} {peer['version']}" for title, peer in timed.items() if peer]
    return f"{', '.join(dict.fromkeys(names))}."


def absences(results: list[Record]) -> list[str]:
    lines = [
        f"- {result['name']}: {PEERS[name].title}{' for transformers' * PEERS[name].is_for_transformers} "
        f"{record['absent']}"
        for result in results
        for name, record in result.get("engines", {}).items()
        if "absent" in record
    ]
    return ["Peers that could not be timed:", "\n".join(dict.fromkeys(lines))] if lines else []


def by_machine(results: list[Record]) -> dict[str, list[Record]]:
    """A machine is a processor with the target that was compiled for."""
    machines = dict.fromkeys(result["machine"] for result in results)
    return {machine: [result for result in results if result["machine"] == machine] for machine in machines}


def heading(machine: str, results: list[Record]) -> list[str]:
    parts = [f"## {machine}", versions(results)]
    if seen := [result["corpus"]["has_device"] for result in results if result["kind"] == "network"]:
        parts.append(f"This processor is {'' if any(seen) else 'not '}in the pretraining corpus.")
    return parts


def summary(results: list[Record]) -> str:
    """One table of the networks' speeds for each machine, short enough for the manual."""
    parts = []
    for machine, own in by_machine([result for result in results if result["kind"] == "network"]).items():
        parts += [*heading(machine, own), SPEEDUP_CAPTION, table(SUMMARY, own), *absences(own)]
    return "\n\n".join(parts)


def markdown(results: list[Record], has_layers: bool) -> str:
    """Every table that has a row."""
    parts = []
    for machine, own in by_machine(results).items():
        parts += heading(machine, own)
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
