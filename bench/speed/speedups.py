"""Reads a stored comparison: which configuration stands for each peer, and our speedup over it."""

from statistics import median

from bench.shared.results import Record
from bench.speed.peers import PEERS
from timing import ratios

TITLES = list(dict.fromkeys(peer.title for peer in PEERS.values()))
MAIN_TITLES = ["ONNX Runtime", "OpenVINO"]


def ours(result: Record) -> Record:
    record: Record = result["engines"].get("tuned") or result["engines"]["untuned"]
    return record


def fastest(result: Record, *titles: str) -> Record | None:
    """The record of the fastest of these peers, by median time.

    Taking the fastest anew in each round would turn the noise into an advantage for the peers.
    """
    records = [r for name, r in result["engines"].items() if name in PEERS and PEERS[name].title in titles]
    return min((r for r in records if "times" in r), key=lambda r: median(r["times"]), default=None)


def speed(result: Record, *titles: str) -> list[float]:
    """The fastest peer's time over ours, round by round. Empty if none of these peers was timed."""
    peer = fastest(result, *titles)
    return ratios(peer["times"], ours(result)["times"]) if peer else []


def gflops(result: Record, engine: Record) -> list[float]:
    return [result["flops"] / ms / 1e6 for ms in engine["times"]]


def share_of_peak(result: Record, engine: Record) -> list[float]:
    return ratios(gflops(result, engine), result["peak_gflops"])
