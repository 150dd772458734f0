"""Races this build's libraries against those of another build, such as the last release.

With --trials, the other build tunes each model first. Both then go on from a copy of its database for half as
many trials, so that the luck of the search is mostly shared, and tasks that have changed get records.
"""

import argparse
import shutil
import statistics
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import tensor_tuned
from job import BUILD, ROOT, BenchError, call
from library import Session
from network import TOLERANCE, relative_error
from race import race, ratios, with_spread
from subjects import NAMES, Subject, find

TURN_SECONDS = 0.1


def build_both(subject: Subject, threads: int, options: argparse.Namespace) -> dict[str, Path]:
    folder = options.folder / "baseline" / f"{subject.name}-{threads}-{options.trials}"
    folder.mkdir(parents=True, exist_ok=True)
    common = [subject.model, *subject.bindings, "--threads", threads]
    if options.trials and not (folder / "common.db").exists():
        call(options.baseline / "tuned", *common, "--trials", options.trials, "--db=common.db", cwd=folder)

    for name, build in ("baseline", options.baseline), ("ours", BUILD):
        database = [f"--db={name}.db"] if options.trials else []
        if options.trials and not (folder / f"{name}.db").exists():
            shutil.copy(folder / "common.db", folder / f"{name}.db")
            # A job whose tasks have changed is a new one, so a total would not give both the same number.
            done = options.trials if same_tasks(subject, options.baseline, build) else 0
            call(build / "tuned", *common, "--trials", done + options.trials // 2, *database, cwd=folder)
        call(build / "apply-best", *common, *database, "-o", f"{name}.so", cwd=folder)
    return {name: folder / f"{name}.so" for name in ("baseline", "ours")}


def same_tasks(subject: Subject, *builds: Path) -> bool:
    return len({call(build / "tuned", "tasks", subject.model, *subject.bindings) for build in builds}) == 1


def time_ratios(subject: Subject, threads: int, options: argparse.Namespace) -> list[float]:
    """Our time over the baseline's, by round."""
    libraries = build_both(subject, threads, options)
    with tensor_tuned.Session(libraries["baseline"], 1) as first:
        noise = np.random.default_rng(0).standard_normal
        inputs = subject.inputs or {x.name: noise(x.shape).astype(x.dtype) for x in first.get_inputs()}
        expected = first.run(None, inputs)

    with ExitStack() as stack:
        sessions = {
            name: stack.enter_context(Session(path, threads, inputs.values(), expected))
            for name, path in libraries.items()
        }
        times, _ = race({name: one.run for name, one in sessions.items()}, options.rounds, TURN_SECONDS)
        if max(map(relative_error, sessions["ours"].outputs, expected)) > TOLERANCE:
            raise BenchError(f"the two libraries of {subject.name} disagree")
    return ratios(times["ours"], times["baseline"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("baseline", type=lambda text: Path(text).resolve(), help="the folder with the other build's programs")
    add("subjects", nargs="*", default=NAMES, metavar="SUBJECT", help="as for bench/run")
    add("--threads", type=int, action="append", help="repeatable (1 and 2)")
    add("--trials", type=int, default=0, help="that the other build makes first (none: default schedules)")
    add("--rounds", type=int, default=21, help="of each race (%(default)s)")
    add("--folder", type=Path, default=ROOT / "build-bench", help="for models and results (build-bench)")
    options = parser.parse_args()

    print("| model | threads | our time over the baseline's |\n|---|---|---|")
    medians = []
    for text in options.subjects:
        subject = find(text, 1, {}, options.folder / "models")
        for threads in options.threads or [1, 2]:
            values = time_ratios(subject, threads, options)
            medians.append(statistics.median(values))
            print(f"| {subject.name} | {threads} | {with_spread(values, '.3f')} |", flush=True)
    print(f"| geometric mean | | {statistics.geometric_mean(medians):.3f} |")


if __name__ == "__main__":
    main()
