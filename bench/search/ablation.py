"""latency against time as the search gains its parts, with a chart"""

import shutil
from pathlib import Path
from statistics import median

import matplotlib
from matplotlib.figure import Figure

from bench.search.study import Study, library_of, query, tune
from bench.shared import catalog
from bench.shared.job import Job
from bench.shared.markdown_table import Columns, table
from bench.shared.results import Record

# The parts that each search leaves out.
SEARCHES = {
    "random sampling": ["evolution", "learning", "pretraining", "transfer", "selection"],
    "evolution": ["learning", "pretraining", "transfer"],
    "with the model": ["pretraining", "transfer"],
    "with pretraining": ["transfer"],
    "with transfer": [],
    "round-robin": ["scheduler"],
}
TRANSFER_SOURCE = "efficientnet_b0"  # a search with transfer starts with this network's records
CHECKPOINTS = [0.1, 0.3, 1.0]  # as shares of a job's trials

COLUMNS: Columns = {
    "search": lambda r: r["name"],
    "seconds": lambda r: f"{r['seconds'][-1]:.0f}",
    "latency over untuned, along the job": lambda r: ", ".join(f"{ratio:.3f}" for ratio in r["ratios"]),
    "at its end, by seed": lambda r: ", ".join(f"{ratio:.3f}" for ratio in r["ends"]),
}


def rewound(job: Job, share: float) -> tuple[Path, float]:
    """The database as it was after that share of its last job's trials, and the seconds by then."""
    [(number, done)] = query(job.database, "SELECT id, trials_done FROM jobs ORDER BY -id LIMIT 1")
    sql = "SELECT trials, seconds FROM progress WHERE job = ? AND trials >= ? ORDER BY trials LIMIT 1"
    [(trials, seconds)] = query(job.database, sql, number, share * done)
    if share == 1:
        return job.database, seconds
    copy = Path(shutil.copy(job.database, job.folder / "rewound.db"))
    [(last,)] = query(copy, "SELECT min(id) + ? - 1 FROM trials WHERE job = ?", trials, number)
    query(copy, "DELETE FROM picks")
    query(copy, "DELETE FROM incumbents")
    sql = (
        "INSERT OR IGNORE INTO incumbents SELECT task_key, target, threads, device, precision, id,"
        " latency_ms, cache_mode, sizes FROM trials WHERE status = 'ok' AND id <= ?"
        " ORDER BY comparable_ms, id"
    )
    query(copy, sql, last)
    return copy, seconds


def run_seed(study: Study, seed: int, source: Job) -> dict[str, list[tuple[float, float]]]:
    """For each search, the seconds and the latency over untuned at each checkpoint."""
    libraries, seconds = {"untuned": library_of(study.job("untuned"), None)}, {}
    for name, without in SEARCHES.items():
        job = study.job(f"{name} {study.options.trials} seed {seed}")
        if "transfer" not in without and not job.database.exists():
            shutil.copy(source.database, job.database)
        tune(job, study.options.trials, seed, without)
        for share in CHECKPOINTS:
            database, seconds[name, share] = rewound(job, share)
            libraries[f"{name} {share}"] = library_of(job, database, f"after-{share}.so")
    ratios = study.compare(libraries, baseline="untuned")
    return {name: [(seconds[name, s], ratios[f"{name} {s}"]) for s in CHECKPOINTS] for name in SEARCHES}


def draw(rows: list[Record], path: Path) -> None:
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tuned", "font.size": 8}):
        figure = Figure((6, 3.4), layout="constrained")
        axes = figure.subplots()
        for row in rows:
            axes.plot(row["seconds"], row["ratios"], marker="o", label=row["name"])
        axes.set(xlabel="seconds of tuning", ylabel="latency over untuned", xscale="log", yscale="log")
        axes.legend(frameon=False)
        figure.savefig(path, metadata={"Date": None})


def run(study: Study) -> str:
    other = study.for_model(catalog.find(TRANSFER_SOURCE, 1, {}, study.options.folder / "models"))
    source = other.job(f"source {study.options.trials}")
    tune(source, study.options.trials, 1)
    seeds = [run_seed(study, seed, source) for seed in study.seeds]
    rows = [
        {
            "name": name,
            "seconds": [median(seed[name][m][0] for seed in seeds) for m in range(len(CHECKPOINTS))],
            "ratios": [median(seed[name][m][1] for seed in seeds) for m in range(len(CHECKPOINTS))],
            "ends": [seed[name][-1][1] for seed in seeds],
        }
        for name in SEARCHES
    ]
    draw(rows, study.folder / "ablation.svg")
    return f"{table(COLUMNS, rows)}\n\nThe chart is {study.folder / 'ablation.svg'}"
