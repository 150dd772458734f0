"""The process of one engine that runs a decoder. Its arguments are ENGINE FILE THREADS CAPACITY TOKENS.

It first reports the time from loading to the first token. Then each line of standard input is a command. Its
answers are lines of JSON.

prompt LENGTH OUTPUT   reads the start of the text anew, and writes the last logits
steps LENGTH COUNT     takes back the prompt's last tokens, and reads them again one by one
"""

import importlib
import json
import os
import statistics
import sys
import time
from pathlib import Path

import numpy as np

from bench.generation.engines import Decoder, load_decoder
from bench.generation.logits import distance
from bench.shared.engine_process import open_answers
from bench.shared.memory import status
from bench.shared.results import Record
from library import Array

FIRST_PROMPT_TOKENS = 16


def timed_feed(decoder: Decoder, tokens: Array) -> tuple[float, Array]:
    start = time.perf_counter()
    logits = decoder.feed(tokens)
    return 1e3 * (time.perf_counter() - start), logits[-1]


def time_steps(decoder: Decoder, tokens: Array, count: int, expected: Array) -> Record:
    """The steps end where the prompt did, so they must arrive at its logits."""
    first = max(len(tokens) - count - 1, 1)
    decoder.truncate(first)
    decoder.feed(tokens[first : first + 1])  # wakes the threads
    steps = [timed_feed(decoder, tokens[place : place + 1]) for place in range(first + 1, len(tokens))]
    return {"ms": statistics.median(ms for ms, _ in steps), "distance": distance(steps[-1][1], expected)}


def main() -> None:
    answers = open_answers()
    engine, file, threads, capacity, tokens_file = sys.argv[1:]
    tokens = np.load(tokens_file)

    # What importing costs is mostly Python's, and no part of the engine.
    importlib.import_module(f"bench.generation.engines.{engine.partition('_')[0]}")
    resident_kib, start = status(os.getpid())["VmRSS"], time.perf_counter()
    decoder = load_decoder(engine, Path(file), int(threads), int(capacity))
    logits = decoder.feed(tokens[:FIRST_PROMPT_TOKENS])
    print(json.dumps({"ms": 1e3 * (time.perf_counter() - start)}), file=answers, flush=True)

    for line in sys.stdin:
        command, length, last = line.rstrip("\n").split(maxsplit=2)
        if command == "prompt":
            decoder.truncate(0)
            ms, logits = timed_feed(decoder, tokens[: int(length)])
            logits, answer = logits.copy(), {"ms": ms}
            np.save(last, logits)
        else:
            answer = time_steps(decoder, tokens[: int(length)], int(last), logits)
            answer["resident_bytes"] = 1024 * (status(os.getpid())["VmRSS"] - resident_kib)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
