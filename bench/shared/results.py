"""Stores results as JSON files, in a folder for each kind of processor."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

Record = dict[str, Any]


def load(path: Path) -> Record:
    """Empty if the file does not exist."""
    record: Record = json.loads(path.read_text()) if path.exists() else {}
    return record


def store(path: Path, record: Record) -> None:
    """Replaces the file in one step, so that an interruption never leaves half of it."""
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(record, indent=1))
    partial.replace(path)


def processor() -> str:
    """This machine's processor, and the number of cores that the benchmark may use."""
    rows = [line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines()]
    facts = {key.strip(): value.strip() for key, _, value in rows}
    numbers = f"family {facts.get('cpu family', '?')}, model {facts.get('model', '?')}"
    return f"{facts.get('model name', 'unknown processor')} ({numbers}), {len(os.sched_getaffinity(0))} cores"


def processor_folder(root: Path) -> Path:
    return root / re.sub(r"\W+", "-", processor()).lower()


def load_all(root: Path, name: str) -> list[Record]:
    """The file of this name from each of the processor's jobs."""
    return [load(path) for path in sorted(processor_folder(root).glob(f"*/{name}"))]


def publish(text: str, root: Path, name: str) -> None:
    """Prints a table, and writes it to a file of this name in the processor's folder."""
    path = processor_folder(root) / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"## {processor()}\n\n{text}\n")
    print(text, flush=True)
    print(f"The table is in {path}", file=sys.stderr)
