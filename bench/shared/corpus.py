"""Works out how much of a network the pretrained cost model has seen, from costmodel/corpus.

A task's text changes whenever a graph pass fuses or lays out a layer differently, while the corpus keeps the
text of the day on which it was measured. So equal texts understate what was seen, and the verdict goes by
contractions instead: convolutions and matrix products, compared by the extents of their loops.
"""

import json
import lzma
import math
import re
from pathlib import Path

from bench.shared.catalog import Benchmark
from bench.shared.programs import ROOT
from bench.shared.results import Record
from bench.shared.tasks import list_tasks, task_file

CORPUS = ROOT / "costmodel/corpus"
# Unrelated networks have a few layers in common, and the corpus omits tasks that had few trials. So neither
# verdict asks for exactly none or all of the multiply-adds.
MAX_UNSEEN_SHARE, MIN_SEEN_SHARE = 0.1, 0.9
# A line such as `t3[i0:27, i1:192] = sum(r0:64) t1[i0, r0] * t2[r0, i1]`.
CONTRACTION = re.compile(r"\[([^]]*)\][^=\n]*= sum\(([^)]*)\) .*\] \* \w+\[")

Extents = tuple[int, ...]


def extents(axes: str) -> Extents:
    """Sorted and without ones, so that a change of layout does not matter."""
    return tuple(sorted(size for size in map(int, re.findall(r":(\d+)", axes)) if size > 1))


def contractions(task: str) -> list[tuple[Extents, Extents]]:
    """The extents of the spatial and of the reduction axes, for each contraction in a task's text."""
    return [(extents(spatial), extents(reduced)) for spatial, reduced in CONTRACTION.findall(task)]


def read_corpus() -> list[Record]:
    texts = (lzma.decompress(path.read_bytes()) for path in CORPUS.glob("*.jsonl.xz"))
    return [json.loads(line) for text in texts for line in text.splitlines()]


def has_device(device: str) -> bool:
    return any(line["device"] == device for line in read_corpus())


def overlap(benchmark: Benchmark, models: Path) -> Record:
    """The shares of the network's multiply-adds that the corpus has."""
    known_tasks = {line["task"] for line in read_corpus()}
    known_contractions = {shape for task in known_tasks for shape in contractions(task)}

    total = in_known_tasks = in_known_contractions = 0
    for number, task in enumerate(list_tasks(benchmark)):
        # The file's first line is a comment, which the corpus does not have.
        text = task_file(benchmark, number, task["key"], models).read_text().partition("\n")[2]
        for spatial, reduced in contractions(text):
            multiply_adds = task["weight"] * math.prod(spatial + reduced)
            total += multiply_adds
            in_known_tasks += multiply_adds * (text in known_tasks)
            in_known_contractions += multiply_adds * ((spatial, reduced) in known_contractions)

    return {
        "task_share": in_known_tasks / max(total, 1),
        "contraction_share": in_known_contractions / max(total, 1),
    }


def verdict(shares: Record) -> str:
    """Whether a network with this overlap was seen: "yes", "no", or "partly" with the share."""
    share = shares["contraction_share"]
    return "yes" if share >= MIN_SEEN_SHARE else "no" if share <= MAX_UNSEEN_SHARE else f"partly, {share:.0%}"
