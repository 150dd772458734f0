"""Tunes and builds our libraries, and keeps each until something that went into it changes."""

import argparse
import shutil
from dataclasses import replace
from pathlib import Path

from bench.generation.models import Model
from bench.shared.job import Job, job_folder
from bench.shared.programs import BUILD, ROOT
from bench.shared.results import Record, load, store

CACHE_STATE = ["--state", "past_key_values.*=present.*"]
HALF_CACHE = ["--state-type", "f16"]
LAST_LOGITS = ["--last", "logits"]
# A step takes about as long as this many tokens of a prompt.
TOKENS_IN_A_STEP = 4


def add_build_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--trials", type=int, default=0, help="for each job; 0 leaves it untuned (%(default)s)")
    add("--db", type=absolute, help="take the records from this database, instead of tuning")
    add("--target", default="native", help="as for tuned (%(default)s)")
    add("--folder", type=absolute, default=ROOT / "build-bench", help="for models and results (build-bench)")


def absolute(text: str) -> Path:
    return Path(text).resolve()


def new_job(name: str, file: Path, options: list[str], threads: int, arguments: argparse.Namespace) -> Job:
    folder = job_folder(arguments.folder, name, arguments.target, threads)
    folder.mkdir(parents=True, exist_ok=True)
    return Job(file, options, threads, arguments.target, folder)


def decoder_options(model: Model, file: Path) -> list[str]:
    """The GenAI builder leaves the batch and the size of a head open."""
    if not file.with_name("genai_config.json").exists():
        return CACHE_STATE
    return [*CACHE_STATE, "--dim", "batch_size=1", "--dim", f"kv_cache_dim={model.setting('head_dim')}"]


def with_capacity(job: Job, capacity: int) -> Job:
    ranges = [f"past_sequence_length=0..{capacity}", f"total_sequence_length=1..{capacity}"]
    return replace(job, bindings=[*job.bindings, *(f"--dim={text}" for text in ranges)])


def typical_sizes(lengths: list[int]) -> list[str]:
    """A prompt and a step for each length, with shares that give each about the same part of the time."""
    options = []
    for length in lengths:
        share = 100 / len(lengths) * TOKENS_IN_A_STEP / (length + TOKENS_IN_A_STEP)
        total = f"total_sequence_length={length}"
        options += [
            f"--typical=sequence_length={length},past_sequence_length=0,{total}@{share:.3f}",
            f"--typical=sequence_length=1,past_sequence_length={length - 1},{total}",
        ]
    return options


def find_records(job: Job, typical: list[str], arguments: argparse.Namespace) -> Path | None:
    """The database to build from, after any tuning that is still to do."""
    if arguments.db or not arguments.trials:
        return arguments.db and Path(arguments.db)
    job.tune(arguments.trials, *typical)
    return job.database


def build(job: Job, database: Path | None, name: str = "model") -> Path:
    library = job.folder / f"{name}-{'tuned' if database else 'untuned'}.so"
    files = [
        job.model,
        BUILD / "apply-best",
        Path(shutil.which("cc") or "cc"),
        *([database] if database else []),
    ]
    sources = [*job.options, *(f"{file} {file.stat().st_mtime_ns}" for file in files)]

    if not library.exists() or report(library).get("sources") != sources:
        applied = job.apply(library.name, *(["--db", database] if database else []))
        store(library.with_suffix(".json"), applied | {"sources": sources})
    return library


def report(library: Path) -> Record:
    """What apply-best said of it."""
    return load(library.with_suffix(".json"))
