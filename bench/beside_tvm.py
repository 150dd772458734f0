"""trials per second and latency beside TVM's MetaSchedule, which has fifty times as long"""

import json
import shutil
import sys

from contest import Entry
from job import ROOT, Record, call, load, store
from markdown_table import NOTHING, Columns, table
from study import Study, library_of, tune

TIME_RATIO = 50

COLUMNS: Columns = {
    "job": lambda r: r["name"],
    "seconds": lambda r: f"{r['seconds']:.0f}" if "seconds" in r else NOTHING,
    "trials": lambda r: f"{r['trials']:.0f}" if "trials" in r else NOTHING,
    "trials a second": lambda r: f"{r['trials'] / r['seconds']:.2f}" if "trials" in r else NOTHING,
    "latency over TVM's": lambda r: f"{r['ratio']:.3f}",
}


def tune_with_tvm(study: Study) -> tuple[Record, Entry]:
    job = study.job(f"tvm {study.options.tvm_seconds}")
    if not job.result.exists():
        shutil.rmtree(job.folder)  # an interrupted search would give it a head start
        job.folder.mkdir()
        limits = ["--threads", job.threads, "--seconds", study.options.tvm_seconds]
        answer = call(sys.executable, ROOT / "bench/metaschedule.py", job.model, job.folder, *limits)
        store(job.result, json.loads(answer))
    return load(job.result), Entry("tvm", job.folder / "tvm.so")


def run(study: Study) -> str:
    theirs, entry = tune_with_tvm(study)
    yardstick, limit = f"TVM {theirs['version']}", study.options.tvm_seconds // TIME_RATIO
    rows: dict[str, Record] = {yardstick: theirs, "untuned": {}}
    libraries = {"untuned": library_of(study.job("untuned"), None)}
    plans = {f"{limit} s seed {seed}": (10**6, seed, ["--time-limit", f"{limit}s"]) for seed in study.seeds}
    plans[f"{study.options.trials} trials seed 1"] = (study.options.trials, 1, [])
    for name, (trials, seed, options) in plans.items():
        job = study.job(name)
        rows[name] = tune(job, trials, seed, options=options)
        libraries[name] = library_of(job, job.database)
    ratios = study.race(libraries, yardstick, {yardstick: entry})
    return table(COLUMNS, [row | {"name": name, "ratio": ratios[name]} for name, row in rows.items()])
