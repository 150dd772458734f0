"""Times decoders in turns. Each has a process of its own, which is stopped outside its turn."""

import argparse
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.generation.bandwidth import BandwidthProbe
from bench.generation.logits import distance
from bench.generation.models import Model
from bench.shared.comparison import PausedProcess
from bench.shared.programs import BenchError, python_module
from bench.shared.results import Record
from timing import PAUSE_SECONDS, interleaved_order

REFERENCE = "ort"


@dataclass
class Entry:
    file: Path  # what the engine loads
    weight_bytes: int
    cache_element_bytes: int
    capacity: int


class Comparison:
    """Fills a record for each engine: `first_token_ms`, and for each length what `time_length` finds."""

    def __init__(self, model: Model, entries: dict[str, Entry], threads: int, folder: Path) -> None:
        self.model, self.entries, self.threads, self.folder = model, entries, threads, folder
        self.processes: dict[str, PausedProcess] = {}
        self.records: dict[str, Record] = {name: {"first_token_ms": []} for name in entries}
        self.probe = BandwidthProbe(folder, threads)

    def start(self, name: str, stack: ExitStack) -> None:
        entry = self.entries[name]
        words = [name, entry.file, self.threads, entry.capacity, self.model.tokens()]
        command = [*python_module("bench.generation.decoder_process"), *map(str, words)]
        process = PausedProcess(command, self.folder / f"{name}.log", PAUSE_SECONDS)
        self.processes[name] = stack.enter_context(closing(process))
        self.records[name]["first_token_ms"].append(self.ask(name)["ms"])

    def ask(self, name: str, command: str = "") -> Record:
        process = self.processes[name]
        try:
            answer = process.ask(command) if command else process.answer()
        except BenchError as error:
            raise BenchError(f"{name}: {error}; see {process.log}") from error
        print(
            f"{name}, {' '.join(command.split()[:2]) or 'first token'}: {answer['ms']:.2f} ms",
            file=sys.stderr,
        )
        return answer

    def logits_file(self, name: str, length: int) -> Path:
        return self.folder / f"{name}-{length}.npy"

    def new_record(self, name: str, length: int) -> Record:
        entry = self.entries[name]
        cache_bytes = entry.cache_element_bytes * self.model.cache_elements(length)
        return {"prompt_ms": [], "step_ms": [], "needed_bytes": entry.weight_bytes + cache_bytes}

    def time_length(self, length: int, arguments: argparse.Namespace) -> None:
        names = [name for name, entry in self.entries.items() if entry.capacity >= length]
        records = {name: self.new_record(name, length) for name in names}
        for name in interleaved_order(names, arguments.prompt_rounds):
            answer = self.ask(name, f"prompt {length} {self.logits_file(name, length)}")
            records[name]["prompt_ms"].append(answer["ms"])

        bandwidths = []
        for turn, name in enumerate(interleaved_order(names, arguments.rounds)):
            if turn % len(names) == 0:
                bandwidths.append(self.probe.bytes_per_ms())
            answer = self.ask(name, f"steps {length} {arguments.steps}")
            records[name]["step_ms"].append(answer["ms"])
            records[name] |= {"step_distance": answer["distance"], "resident_bytes": answer["resident_bytes"]}

        reference, run = self.logits_file(REFERENCE, length), time.time()
        for name, record in records.items():
            if reference.exists():
                record["distance"] = distance(np.load(self.logits_file(name, length)), np.load(reference))
            self.records[name][str(length)] = record | {"bytes_per_ms": bandwidths, "run": run}

    def measure(self, arguments: argparse.Namespace) -> dict[str, Record]:
        for name in interleaved_order(list(self.entries), arguments.starts - 1):
            with ExitStack() as stack:
                self.start(name, stack)

        with ExitStack() as stack:
            for name in self.entries:
                self.start(name, stack)
            # The short ones come first, since memory that has grown stays.
            for length in sorted(arguments.lengths):
                self.time_length(length, arguments)
        return self.records
