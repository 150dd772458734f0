"""Reads a stored race: who counts for each peer, and how we did against them."""

from statistics import median

from job import Record
from peers import PEERS
from race import ratios

TITLES = list(dict.fromkeys(peer.title for peer in PEERS.values()))
MAIN_TITLES = ["ONNX Runtime", "OpenVINO"]


def ours(result: Record) -> Record:
    record: Record = result["contestants"].get("tuned") or result["contestants"]["untuned"]
    return record


def fastest(result: Record, *titles: str) -> Record | None:
    """The fastest of these peers by its median. Choosing in each round would favour them by the noise."""
    records = [
        r for name, r in result["contestants"].items() if name in PEERS and PEERS[name].title in titles
    ]
    return min((r for r in records if "times" in r), key=lambda r: median(r["times"]), default=None)


def speed(result: Record, *titles: str) -> list[float]:
    """Their time over ours, round by round. Empty if none of them raced."""
    peer = fastest(result, *titles)
    return ratios(peer["times"], ours(result)["times"]) if peer else []


def gflops(result: Record, contestant: Record) -> list[float]:
    return [result["flops"] / ms / 1e6 for ms in contestant["times"]]


def share_of_peak(result: Record, contestant: Record) -> list[float]:
    return ratios(gflops(result, contestant), result["peak_gflops"])
