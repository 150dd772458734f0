"""the latency that a job reports against `tuned bench` on its library

One pair of times says more about the host's drift than about the estimate. The estimate comes from
whole-model selection, so that step is repeated on a copy of the database, alternating with `tuned bench`.
"""

import json
import shutil
from itertools import pairwise
from pathlib import Path

from bench.search.study import Study, library_of, query, tune
from bench.shared.job import Job
from bench.shared.markdown_table import Columns, table
from bench.shared.programs import BUILD, BenchError, call
from timing import with_spread

COLUMNS: Columns = {
    "threads": lambda r: str(r["threads"]),
    "estimate over `tuned bench`": lambda r: with_spread(r["ratios"]),
    "rounds within 10%": lambda r: f"{sum(abs(x - 1) <= 0.1 for x in r['ratios'])} of {len(r['ratios'])}",
    "`tuned bench` over the round before": lambda r: f"{min(r['drifts']):.2f} to {max(r['drifts']):.2f}",
}


def run_selection(job: Job, trials: int) -> float:
    """Repeats the job's whole-model selection. Returns its estimate in milliseconds."""
    copy = Path(shutil.copy(job.database, job.folder / "again.db"))
    query(copy, "DELETE FROM picks")
    call(BUILD / "tuned", job.model, *job.options, "--db", copy, "--trials", trials)
    if not query(copy, "SELECT 1 FROM model_best"):
        raise BenchError(f"{job.model} had no whole-model selection")
    [(estimated_ms,)] = query(copy, "SELECT estimated_ms FROM progress ORDER BY -trials LIMIT 1")
    return float(estimated_ms)


def run(study: Study) -> str:
    trials = study.options.trials
    job = study.job(f"{trials} trials seed 1")
    tune(job, trials, 1)
    library = library_of(job, job.database)
    ratios, benches = [], []
    for _ in range(study.options.selections):
        estimated_ms = run_selection(job, trials)
        benches.append(json.loads(call(BUILD / "tuned", "bench", library, "--json"))["median_ms"])
        ratios.append(estimated_ms / benches[-1])
    drifts = [later / earlier for earlier, later in pairwise(benches)]
    return table(COLUMNS, [{"threads": job.threads, "ratios": ratios, "drifts": drifts}])
