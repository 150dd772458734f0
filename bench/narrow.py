"""Races int8 and bf16 libraries against ONNX Runtime, OpenVINO and our own f32.

All engines get the same int8 file, from ONNX Runtime's quantiser. `tuned verify` checks our library, and the
table gives each engine's distance from the f32 model. Finished work is kept.
"""

import argparse
import json
import math
import sys
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median, quantiles

import numpy as np

import ort_quantiser
import peers
import subjects
from contest import Entry, contest
from job import BUILD, ROOT, BenchError, Job, Record, call, load, processor_folder, store
from markdown_table import NOTHING, Columns, table
from race import ratios
from reference import Reference
from sample import load_sample, save_sample
from subjects import Subject

FORMS = ["int8", "int8-dynamic", "bf16"]
CALIBRATION_SAMPLES = 8
RIVALS = {
    "ONNX Runtime": ["ort", "ort_transformer"],
    "ONNX Runtime, exact": ["ort_exact"],
    "OpenVINO": ["openvino", "openvino_default"],
    "our f32": ["f32"],
}


def quantised(subject: Subject, form: str, models: Path) -> Subject:
    fixed = peers.fixed_model(subject, models)
    path = fixed.with_name(f"{form}.onnx")
    if not path.exists() and form == "int8-dynamic":
        ort_quantiser.dynamic(fixed, path)
    elif not path.exists():
        reference = Reference(subject.model, subject.shapes, subject.inputs)
        samples = (reference.sample(seed)[0] for seed in range(1, 1 + CALIBRATION_SAMPLES))
        # In a transformer, anything more would quantise the mask and the residual stream.
        ort_quantiser.static(
            fixed, path, samples, only=["MatMul", "Gemm"] if peers.has_attention(fixed) else None
        )
    return replace(subject, name=f"{subject.name} {form}", model=path)


def make_job(subject: Subject, threads: int, arguments: argparse.Namespace, *options: str) -> Job:
    name = f"{subject.name} {Path(arguments.target).stem} threads {threads}".replace(" ", "-")
    folder = processor_folder(arguments.folder) / name
    folder.mkdir(parents=True, exist_ok=True)
    return Job(subject.model, [*subject.bindings, *options], threads, arguments.target, folder)


def tuned_library(job: Job, trials: int) -> Path:
    if trials:
        job.tune(trials)
    job.apply("narrow.so", *(["--db", job.database] if trials else []))
    return job.folder / "narrow.so"


def enter_peers(subject: Subject, form: str, models: Path, sample: Path) -> dict[str, Entry]:
    """With bf16, only OpenVINO's own choice of precision is a rival."""
    model = peers.fixed_model(subject, models)
    converted = peers.converted("openvino", "model.bin", model, sample)
    entries = {"openvino_default": Entry("openvino_default", converted)}
    if form == "bf16":
        return entries
    entries |= {"openvino": Entry("openvino", converted)}
    entries |= {engine: Entry(engine, model) for engine in ("ort", "ort_exact")}
    if form == "int8-dynamic":
        entries["ort_transformer"] = Entry(
            "ort", peers.converted("ort_transformer", "model.onnx", model, sample)
        )
    return entries


def verify(job: Job, library: Path) -> Record:
    inputs = load_sample(job.sample)[0]
    options = []
    for number, (name, array) in enumerate(inputs.items()):
        np.save(job.folder / f"input{number}.npy", array)
        options += ["--input", f"{name}={job.folder / f'input{number}.npy'}"]
    if "bf16" in job.bindings:  # what it costs depends on the model, and is in the table
        options += ["--tolerance", "1"]
    report: Record = json.loads(call(BUILD / "tuned", "verify", library, job.model, *options, "--json"))[0]
    return report


def measure(plain: Subject, form: str, threads: int, arguments: argparse.Namespace) -> Record:
    models = arguments.folder / "models"
    subject = replace(plain, name=f"{plain.name} bf16") if form == "bf16" else quantised(plain, form, models)
    job = make_job(subject, threads, arguments, *(["--precision", "bf16"] if form == "bf16" else []))
    path = job.folder / "narrow.json"
    facts = {"name": subject.name, "threads": threads, "trials": arguments.trials, "rounds": arguments.rounds}
    if facts.items() <= load(path).items() and not arguments.again:
        return load(path)
    save_sample(job.sample, *Reference(plain.model, plain.shapes, plain.inputs).sample(0))
    library = tuned_library(job, arguments.trials)
    entries = {"ours": Entry("ours", library)} | enter_peers(subject, form, models, job.sample)
    if not arguments.no_f32:
        entries["f32"] = Entry("ours", tuned_library(make_job(plain, threads, arguments), arguments.trials))
    result = facts | {"contestants": contest(entries, threads, job.sample, arguments.rounds, math.inf)}
    result["verified"] = verify(job, library)
    store(path, result)
    return result


def fastest(result: Record, names: list[str]) -> Record | None:
    raced = [record for name, record in result["contestants"].items() if name in names and "times" in record]
    return min(raced, key=lambda record: median(record["times"]), default=None)


def speed_cell(result: Record, names: list[str]) -> str:
    rival = fastest(result, names)
    if not rival:
        return NOTHING
    low, middle, high = quantiles(ratios(rival["times"], result["contestants"]["ours"]["times"]))
    return f"{middle:.2f} ({low:.2f}-{high:.2f})"


def errors_cell(result: Record) -> str:
    records = [fastest(result, names) for names in (["ours"], RIVALS["ONNX Runtime"], RIVALS["OpenVINO"])]
    return " / ".join(f"{record['error']:.3f}" if record else NOTHING for record in records)


COLUMNS: Columns = {
    "model": lambda r: r["name"],
    "threads": lambda r: r["threads"],
    "ms": lambda r: f"{median(r['contestants']['ours']['times']):.2f}",
    **{f"speed over {title}": partial(speed_cell, names=names) for title, names in RIVALS.items()},
    "off f32: ours / ONNX Runtime / OpenVINO": errors_cell,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run narrow", description=__doc__)
    add = parser.add_argument
    add("subjects", nargs="+", metavar="SUBJECT", help="as for bench/run")
    add("--form", choices=FORMS, action="append", help="repeatable (int8)")
    add("--threads", type=int, action="append", help="repeatable (1 and 2)")
    add("--trials", type=int, default=2000, help="0 races the default schedules (%(default)s)")
    add("--rounds", type=int, default=15, help="of each race (%(default)s)")
    add("--target", default="native", help="as for tuned (%(default)s)")
    add("--no-f32", action="store_true", help="do not tune and race our f32 library")
    add("--again", action="store_true", help="race again")
    add("--folder", type=Path, default=ROOT / "build-bench", help="for models and results (build-bench)")
    arguments = parser.parse_args()
    arguments.folder = arguments.folder.resolve()
    try:
        plains = [subjects.find(text, 1, {}, arguments.folder / "models") for text in arguments.subjects]
        runs = product(plains, arguments.form or ["int8"], arguments.threads or [1, 2])
        print(table(COLUMNS, [measure(plain, form, threads, arguments) for plain, form, threads in runs]))
    except BenchError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
