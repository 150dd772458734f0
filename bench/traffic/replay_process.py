"""The process of one engine in a replay. Its arguments are ENGINE FILE THREADS FEEDS OUTPUTS.

Each line of standard input is a command and the numbers of requests. Its answers are lines of JSON.

check N      runs the request, and writes its outputs
time N...    runs the requests in order, and gives the milliseconds of each
memory       gives the most that the engine has had resident
"""

import importlib
import json
import os
import sys
import time
from pathlib import Path

import numpy as np

from bench.shared.engine_process import open_answers
from bench.shared.engines import Infer
from bench.shared.memory import status
from bench.shared.results import Record
from bench.shared.sample import Tensors
from bench.traffic.feeds import load_feeds


def milliseconds(infer: Infer, feed: Tensors) -> float:
    start = time.perf_counter()
    infer(feed)
    return 1e3 * (time.perf_counter() - start)


def check(infer: Infer, feed: Tensors, results: str) -> Record:
    start = time.perf_counter()
    outputs = infer(feed)
    seconds = time.perf_counter() - start
    np.savez(results, *outputs)
    return {"seconds": seconds}


def main() -> None:
    answers = open_answers()
    engine, file, threads, feeds_file, results = sys.argv[1:]
    feeds = load_feeds(Path(feeds_file))

    resident_kib = status(os.getpid())["VmRSS"]
    infer = importlib.import_module(f"bench.shared.engines.{engine}").load_open(Path(file), int(threads))
    print("{}", file=answers, flush=True)

    for command, *numbers in map(str.split, sys.stdin):
        chosen = [feeds[int(number)] for number in numbers]
        if command == "check":
            answer = check(infer, chosen[0], results)
        elif command == "time":
            answer = {"times": [milliseconds(infer, feed) for feed in chosen]}
        else:
            answer = {"peak_bytes": 1024 * (status(os.getpid())["VmHWM"] - resident_kib)}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
