"""trials per second and latency beside TVM's MetaSchedule, which has fifty times as long"""

import json
import shutil
from pathlib import Path
from statistics import median

from bench.search.study import Study, library_of, tune
from bench.shared.comparison import EngineFile, compare_engines
from bench.shared.markdown_table import NOTHING, Columns, table
from bench.shared.programs import BenchError, call, python_module
from bench.shared.results import Record, load, store
from timing import ratios

TIME_RATIO = 50

COLUMNS: Columns = {
    "job": lambda r: r["name"],
    "seconds": lambda r: f"{r['seconds']:.0f}" if "seconds" in r else NOTHING,
    "trials": lambda r: f"{r['trials']:.0f}" if "trials" in r else NOTHING,
    "trials a second": lambda r: f"{r['trials'] / r['seconds']:.2f}" if "trials" in r else NOTHING,
    "latency over TVM's": lambda r: f"{r['ratio']:.3f}",
}


def tune_with_tvm(study: Study) -> tuple[Record, EngineFile]:
    job = study.job(f"tvm {study.options.tvm_seconds}")
    if not job.result.exists():
        shutil.rmtree(job.folder)  # an interrupted search would give it a head start
        job.folder.mkdir()
        limits = ["--threads", job.threads, "--seconds", study.options.tvm_seconds]
        answer = call(*python_module("bench.search.metaschedule"), job.model, job.folder, *limits)
        store(job.result, json.loads(answer))
    return load(job.result), EngineFile("tvm", job.folder / "tvm.so")


def compare(study: Study, libraries: dict[str, Path], title: str, tvm: EngineFile) -> dict[str, float]:
    """Each one's time over TVM's: the median over the rounds."""
    entries = {name: EngineFile("ours", library) for name, library in libraries.items()} | {title: tvm}
    records = compare_engines(entries, study.options.threads, study.sample(), study.options.rounds)
    if "absent" in records[title]:
        raise BenchError(f"{title} {records[title]['absent']}")
    return {name: median(ratios(own["times"], records[title]["times"])) for name, own in records.items()}


def run(study: Study) -> str:
    theirs, entry = tune_with_tvm(study)
    baseline, limit = f"TVM {theirs['version']}", study.options.tvm_seconds // TIME_RATIO
    rows: dict[str, Record] = {baseline: theirs, "untuned": {}}
    libraries = {"untuned": library_of(study.job("untuned"), None)}
    jobs = {f"{limit} s seed {seed}": (10**6, seed, ["--time-limit", f"{limit}s"]) for seed in study.seeds}
    jobs[f"{study.options.trials} trials seed 1"] = (study.options.trials, 1, [])
    for name, (trials, seed, options) in jobs.items():
        job = study.job(name)
        rows[name] = tune(job, trials, seed, options=options)
        libraries[name] = library_of(job, job.database)
    latencies = compare(study, libraries, baseline, entry)
    return table(COLUMNS, [row | {"name": name, "ratio": latencies[name]} for name, row in rows.items()])
