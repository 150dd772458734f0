"""starting a job and `apply-best` with a million records, against ten thousand"""

import hashlib
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from bench.search.study import Study, query, tune
from bench.shared.job import Job
from bench.shared.markdown_table import Columns, table
from bench.shared.programs import BUILD, call
from timing import interleaved_order

SIZES = [10_000, 1_000_000]
ROUNDS = 3
FIRST_TRIALS = 8  # a job has started when it has made so many
KEPT = (
    "job, task_key, target, threads, device, precision, schedule, status, latency_ms, repeats, spread,"
    " cache_mode, predicted_score, origin, round, runner"
)

COLUMNS: Columns = {
    "seconds": lambda r: r["name"],
    "10,000 records": lambda r: f"{r['seconds'][0]:.2f}",
    "1,000,000 records": lambda r: f"{r['seconds'][1]:.2f}",
    "ratio": lambda r: f"{r['seconds'][1] / r['seconds'][0]:.2f}",
}


def inflated(job: Job, size: int) -> Path:
    """A database of that many records, which are copies of the job's own trials.

    That is the worst case, since no record can be skipped as belonging to another model's task.
    """
    path = job.folder / f"{size}.db"
    if path.exists():
        return path
    partial = Path(shutil.copy(job.database, path.with_suffix(".partial")))
    with closing(sqlite3.connect(partial)) as database, database:
        database.create_function("digest", 1, lambda text: hashlib.sha256(text.encode()).hexdigest()[:24])
        database.execute("PRAGMA cache_size = -1000000")
        [(own,)] = database.execute("SELECT count(*) FROM records")
        database.execute(
            "WITH RECURSIVE copies(copy) AS (SELECT 1 UNION ALL SELECT copy + 1 FROM copies LIMIT ?1)"
            f" INSERT INTO records({KEPT}, schedule_hash, comparable_ms, code_digest)"
            f" SELECT {KEPT}, digest(copy || ' ' || id), comparable_ms * (1.05 + copy * 1e-4), random()"
            " FROM copies CROSS JOIN records LIMIT ?2",
            (size // own, size - own),
        )
    return partial.replace(path)


def time_commands(job: Job, database: Path) -> tuple[float, float]:
    [(done,)] = query(database, "SELECT trials_done FROM jobs")
    start = time.monotonic()
    job.apply("tuned.so", "--db", database)
    applied = time.monotonic()
    options = ["--db", database, "--trials", done + FIRST_TRIALS, "--search", job.folder / "search.json"]
    call(BUILD / "tuned", job.model, *job.options, *options)
    return time.monotonic() - applied, applied - start


def run(study: Study) -> str:
    job = study.job(f"database {study.options.trials}")
    tune(job, study.options.trials, 1, ["selection"])
    databases = {str(size): inflated(job, size) for size in SIZES}
    times: dict[str, list[tuple[float, float]]] = {size: [] for size in databases}
    for size in interleaved_order(list(databases), ROUNDS):
        times[size].append(time_commands(job, databases[size]))
    rows = [
        {"name": name, "seconds": [median(pair[step] for pair in times[size]) for size in databases]}
        for step, name in enumerate([f"a job's next {FIRST_TRIALS} trials", "`apply-best`"])
    ]
    return table(COLUMNS, rows)
