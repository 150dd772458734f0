"""no tuning and short jobs against a long one"""

from bench.search.study import Study, library_of, tune
from bench.shared.markdown_table import NOTHING, Columns, table
from bench.shared.results import Record

COLUMNS: Columns = {
    "job": lambda r: r["name"],
    "seconds": lambda r: f"{r['seconds']:.0f}" if "seconds" in r else NOTHING,
    "latency over the long job's": lambda r: f"{r['ratio']:.3f}",
}


def run(study: Study) -> str:
    jobs = [(study.options.trials, seed) for seed in study.seeds] + [(study.options.reference_trials, 0)]
    rows: dict[str, Record] = {"untuned": {}}
    libraries = {"untuned": library_of(study.job("untuned"), None)}
    for trials, seed in jobs:
        name = f"{trials} trials" + f" seed {seed}" * (seed > 0)
        job = study.job(name)
        rows[name] = tune(job, trials, seed)
        libraries[name] = library_of(job, job.database)
    ratios = study.compare(libraries, baseline=list(libraries)[-1])
    return table(COLUMNS, [row | {"name": name, "ratio": ratios[name]} for name, row in rows.items()])
