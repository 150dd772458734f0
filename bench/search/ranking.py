"""how well the cost model orders candidates before it has seen any of their job's results"""

import json
from pathlib import Path
from statistics import mean, median

import numpy as np

from bench.search.study import Study, query, tune
from bench.shared.job import Job
from bench.shared.markdown_table import Columns, table
from bench.shared.programs import BUILD, call
from bench.shared.results import Record

MIN_CANDIDATES = 20
TOP = 10
# Two kinds of candidates, with the parts of the search that their job leaves out. In neither job do the
# trees choose the candidates on which they are scored.
KINDS = {
    "drawn at random": ["evolution", "scheduler", "selection"],
    "evolved by the estimate": ["learning", "pretraining", "transfer", "scheduler", "selection"],
}
PREDICTORS = {"estimate": 2, "pretrained": 3}  # columns of tuned-pretrain's output
CORPUS = """
    SELECT json_object('task', text, 'target', target, 'threads', threads, 'device', device,
                       'trials', json_group_array(json_array(schedule, comparable_ms)))
    FROM trials JOIN tasks ON key = task_key WHERE status = 'ok' GROUP BY task_key HAVING count(*) >= ?"""

COLUMNS: Columns = {
    "candidates": lambda r: r["kind"],
    "ranked by": lambda r: r["predictor"],
    "tasks": lambda r: len(r["correlations"]),
    "rank correlation, mean": lambda r: f"{mean(r['correlations']):.2f}",
    "median": lambda r: f"{median(r['correlations']):.2f}",
    "its first over the best": lambda r: f"{mean(r['first']):.3f}",
    f"best of its top {TOP} over the best": lambda r: f"{mean(r['top']):.3f}",
}


def ranks(values: np.ndarray) -> np.ndarray:
    """Equal values share the mean of their places."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2


def predictions(database: Path, folder: Path) -> list[np.ndarray]:
    """For each task, a row for each candidate."""
    corpus, output = folder / "corpus.jsonl", folder / "predictions.txt"
    corpus.write_text("".join(f"{line}\n" for (line,) in query(database, CORPUS, MIN_CANDIDATES)))
    call(BUILD / "tuned-pretrain", "predict", corpus, output)
    rows = np.loadtxt(output)
    return [rows[rows[:, 0] == task] for task in np.unique(rows[:, 0])]


def score(tasks: list[np.ndarray], column: int) -> Record:
    in_order = [task[np.argsort(task[:, column]), 1] for task in tasks]
    return {
        "correlations": [np.corrcoef(ranks(task[:, 1]), ranks(task[:, column]))[0, 1] for task in tasks],
        "first": [latencies[0] / latencies.min() for latencies in in_order],
        "top": [latencies[:TOP].min() / latencies.min() for latencies in in_order],
    }


def enough_trials(job: Job, wanted: int) -> int:
    tasks = json.loads(call(BUILD / "tuned", "tasks", job.model, *job.bindings, "--json"))
    return max(wanted, len(tasks) * MIN_CANDIDATES * 3 // 2)


def run(study: Study) -> str:
    rows = []
    for kind, without in KINDS.items():
        job = study.job(kind)
        tune(job, enough_trials(job, study.options.trials), 1, without)
        tasks = predictions(job.database, job.folder)
        rows += [
            score(tasks, column) | {"kind": kind, "predictor": name} for name, column in PREDICTORS.items()
        ]
    return table(COLUMNS, rows)
