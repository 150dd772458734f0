"""no tuning and short jobs against a long one, and each job's estimate against `tuned bench`"""

import json

from job import BUILD, Job, Record, call, load, store
from markdown_table import NOTHING, Columns, table
from study import Study, library_of, query, tune

COLUMNS: Columns = {
    "job": lambda r: r["name"],
    "seconds": lambda r: f"{r['seconds']:.0f}" if "seconds" in r else NOTHING,
    "latency over the long job's": lambda r: f"{r['ratio']:.3f}",
    "estimate over `tuned bench`": lambda r: f"{r['estimate']:.3f}" if "estimate" in r else NOTHING,
}


def finish(job: Job, trials: int, seed: int) -> Record:
    """The library is timed right after its job, before the machine's speed has drifted far."""
    if not job.result.exists():
        seconds = tune(job, trials, seed)["seconds"]
        [(estimated_ms,)] = query(job.database, "SELECT estimated_ms FROM progress ORDER BY -trials LIMIT 1")
        timing = json.loads(call(BUILD / "tuned", "bench", library_of(job, job.database), "--json"))
        store(job.result, {"seconds": seconds, "estimate": estimated_ms / timing["median_ms"]})
    return load(job.result)


def run(study: Study) -> str:
    plans = [(study.options.trials, seed) for seed in study.seeds] + [(study.options.reference_trials, 0)]
    rows: dict[str, Record] = {"untuned": {}}
    libraries = {"untuned": library_of(study.job("untuned"), None)}
    for trials, seed in plans:
        name = f"{trials} trials" + f" seed {seed}" * (seed > 0)
        rows[name] = finish(study.job(name), trials, seed)
        libraries[name] = study.job(name).folder / "tuned.so"
    ratios = study.race(libraries, yardstick=list(libraries)[-1])
    return table(COLUMNS, [row | {"name": name, "ratio": ratios[name]} for name, row in rows.items()])
