"""The tables of a replay. A request's time is its median over the rounds, and a mix's is the sum of those."""

import math
import statistics

from bench.shared.markdown_table import NOTHING, Columns, table
from bench.shared.results import Record

OURS = ["tuned", "untuned"]
ORT = ["ort", "ort_transformer"]  # two set-ups, of which the faster counts


def request_ms(engine: Record) -> list[float]:
    return [statistics.median(times) for times in engine["times"]]


def total_ms(engine: Record) -> float:
    return sum(request_ms(engine))


def fastest(result: Record, names: list[str]) -> Record:
    """Empty if the result has none of these engines."""
    return min(
        (result["engines"][name] for name in names if name in result["engines"]), key=total_ms, default={}
    )


def ours(result: Record) -> Record:
    """The tuned library if there is one, even where it is the slower."""
    return fastest(result, ["tuned"]) or fastest(result, ["untuned"])


def exact_ort(result: Record) -> Record:
    return fastest(result, ["ort_exact"]) or fastest(result, ORT)


def bar(result: Record) -> Record:
    """The faster peer, of those whose arithmetic does not saturate."""
    return fastest(result, ["ort_exact"]) or fastest(result, [*ORT, "openvino"])


def ratio(above: Record, below: Record) -> str:
    return f"{total_ms(above) / total_ms(below):.2f}" if above and below else NOTHING


def ratio_with_rounds(above: Record, below: Record) -> str:
    if not (above and below):
        return NOTHING
    totals = [map(sum, zip(*engine["times"], strict=True)) for engine in (above, below)]
    rounds = [a / b for a, b in zip(*totals, strict=True)]
    return f"{ratio(above, below)} ({min(rounds):.2f} to {max(rounds):.2f})"


def sizes_text(sizes: dict[str, int]) -> str:
    return ", ".join(f"{name} {size}" for name, size in sizes.items())


def worst_request(result: Record) -> str:
    if not ours(result):
        return NOTHING
    speeds = [a / b for a, b in zip(request_ms(exact_ort(result)), request_ms(ours(result)), strict=True)]
    return f"{min(speeds):.2f} at {sizes_text(result['sizes'][speeds.index(min(speeds))])}"


def three_engines(result: Record) -> list[Record]:
    return [ours(result), exact_ort(result), fastest(result, ["openvino"])]


def times_cell(result: Record) -> str:
    return " / ".join(f"{total_ms(engine):.0f}" if engine else NOTHING for engine in three_engines(result))


def memory_cell(result: Record) -> str:
    engines = three_engines(result)
    return " / ".join(f"{engine['peak_bytes'] / 1e6:.0f}" if engine else NOTHING for engine in engines)


def our_errors(result: Record) -> list[float]:
    """Of a model that is checked in parts, the whole must still give the right shapes, and numbers."""
    engines = [result["engines"][name] for name in OURS if name in result["engines"]]
    errors = [error for engine in engines for error in engine["errors"]]
    return [*result["cut_errors"], *filter(math.isinf, errors)] if "cut_errors" in result else errors


def is_right(result: Record) -> bool:
    beside_fixed = [error for fixed in result["fixed"] for error in fixed["engines"]["open"]["errors"]]
    return max([0, *our_errors(result), *beside_fixed]) <= float(result["tolerance"])


def errors_cell(result: Record) -> str:
    groups = our_errors(result), fastest(result, ["openvino"]).get("errors")
    text = " / ".join(f"{min(errors):.0e} to {max(errors):.1e}" if errors else NOTHING for errors in groups)
    return text if is_right(result) else f"WRONG: {text}"


def shape_change_cell(result: Record) -> str:
    times = result.get("shape_change_us")
    return f"{statistics.median(times):.1f} / {max(times):.1f}" if times else NOTHING


JOB: Columns = {"model": lambda r: r["name"], "threads": lambda r: r["threads"]}
SPEED: Columns = JOB | {
    "speed over the faster peer": lambda r: ratio_with_rounds(bar(r), ours(r)),
    "over ONNX Runtime": lambda r: ratio(fastest(r, ORT), ours(r)),
    "over its exact mode": lambda r: ratio(fastest(r, ["ort_exact"]), ours(r)),
    "over OpenVINO": lambda r: ratio(fastest(r, ["openvino"]), ours(r)),
    "worst request, over ONNX Runtime": worst_request,
    "untuned time over tuned": lambda r: ratio(fastest(r, ["untuned"]), fastest(r, ["tuned"])),
}
COSTS: Columns = JOB | {
    "requests": lambda r: len(r["sizes"]),
    "ms: ours / ONNX Runtime / OpenVINO": times_cell,
    "peak MB: likewise": memory_cell,
    "requests' errors: ours / OpenVINO": errors_cell,
    "change of shapes, µs: median / worst": shape_change_cell,
}
FIXED: Columns = JOB | {
    "request": lambda r: sizes_text(r["sizes"]),
    "both": lambda r: r["kind"],
    "open library's speed over the fixed one's": lambda r: ratio_with_rounds(
        r["engines"]["fixed"], r["engines"]["open"]
    ),
    "its size": lambda r: f"{r['libraries'][r['kind']]['bytes'] / r['library']['bytes']:.2f}",
    "its build time": lambda r: f"{r['libraries'][r['kind']]['seconds'] / r['library']['seconds']:.2f}",
    "its peak memory": lambda r: (
        f"{r['engines']['open']['peak_bytes'] / r['engines']['fixed']['peak_bytes']:.2f}"
    ),
}


def render(results: list[Record]) -> str:
    has_exact = any("ort_exact" in result["engines"] for result in results)
    speed = {title: cell for title, cell in SPEED.items() if has_exact or "exact" not in title}
    tables = [table(speed, results), table(COSTS, results)]
    if fixed := [result | one for result in results for one in result["fixed"]]:
        tables.append(table(FIXED, fixed))
    return "\n\n".join(tables)
