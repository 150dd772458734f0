"""Times int8 and bf16 libraries against ONNX Runtime, OpenVINO and our own f32.

All engines get the same int8 file, from ONNX Runtime's quantiser. `tuned verify` checks our library, and the
table gives each engine's distance from the f32 model. Finished work is kept. "Seen" says whether the cost
model was pretrained on the layers of the f32 model.
"""

import argparse
import json
import math
import sys
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np

from bench.shared import catalog, corpus, ort_quantiser
from bench.shared.catalog import Benchmark
from bench.shared.comparison import EngineFile, compare_engines
from bench.shared.job import Job, job_folder
from bench.shared.markdown_table import NOTHING, Columns, table
from bench.shared.programs import BUILD, ROOT, BenchError, call
from bench.shared.reference import Reference
from bench.shared.results import Record, load, publish, store
from bench.shared.sample import load_sample, save_sample
from bench.speed import peers
from timing import ratios, with_spread

FORMS = ["int8", "int8-dynamic", "bf16"]
CALIBRATION_SAMPLES = 8
COMPARED = {
    "ONNX Runtime": ["ort", "ort_transformer"],
    "ONNX Runtime, exact": ["ort_exact"],
    "OpenVINO": ["openvino", "openvino_default"],
    "our f32": ["f32"],
}


def quantised(benchmark: Benchmark, form: str, models: Path) -> Benchmark:
    fixed = peers.fixed_model(benchmark, models)
    path = fixed.with_name(f"{form}.onnx")
    if not path.exists() and form == "int8-dynamic":
        ort_quantiser.dynamic(fixed, path)
    elif not path.exists():
        reference = Reference(benchmark.model, benchmark.shapes, benchmark.inputs)
        samples = (reference.sample(seed)[0] for seed in range(1, 1 + CALIBRATION_SAMPLES))
        # In a transformer, anything more would quantise the mask and the residual stream.
        ort_quantiser.static(
            fixed, path, samples, only=["MatMul", "Gemm"] if peers.has_attention(fixed) else None
        )
    return replace(benchmark, name=f"{benchmark.name} {form}", model=path)


def make_job(benchmark: Benchmark, threads: int, arguments: argparse.Namespace, *options: str) -> Job:
    folder = job_folder(arguments.folder, benchmark.name, arguments.target, threads)
    folder.mkdir(parents=True, exist_ok=True)
    return Job(benchmark.model, [*benchmark.bindings, *options], threads, arguments.target, folder)


def tuned_library(job: Job, trials: int) -> Path:
    if trials:
        job.tune(trials)
    job.apply("narrow.so", *(["--db", job.database] if trials else []))
    return job.folder / "narrow.so"


def prepare_peers(benchmark: Benchmark, form: str, models: Path, sample: Path) -> dict[str, EngineFile]:
    """For bf16 the only peer is OpenVINO, in the precision that it chooses itself."""
    model = peers.fixed_model(benchmark, models)
    converted = peers.converted("openvino", "model.bin", model, sample)
    entries = {"openvino_default": EngineFile("openvino_default", converted)}
    if form == "bf16":
        return entries
    entries |= {"openvino": EngineFile("openvino", converted)}
    entries |= {engine: EngineFile(engine, model) for engine in ("ort", "ort_exact")}
    if form == "int8-dynamic":
        entries["ort_transformer"] = EngineFile(
            "ort", peers.converted("ort_transformer", "model.onnx", model, sample)
        )
    return entries


def verify(job: Job, library: Path) -> Record:
    inputs = load_sample(job.sample)[0]
    options = []
    for number, (name, array) in enumerate(inputs.items()):
        np.save(job.folder / f"input{number}.npy", array)
        options += ["--input", f"{name}={job.folder / f'input{number}.npy'}"]
    if "bf16" in job.bindings:  # bf16's error depends on the model, so the table shows it instead
        options += ["--tolerance", "1"]
    report: Record = json.loads(call(BUILD / "tuned", "verify", library, job.model, *options, "--json"))[0]
    return report


def prepare(
    plain: Benchmark, form: str, threads: int, arguments: argparse.Namespace
) -> tuple[Benchmark, Job, dict[str, EngineFile]]:
    """The model in this form, its job with a sample, and the peers' files. Nothing here is timed."""
    models, is_bf16 = arguments.folder / "models", form == "bf16"
    benchmark = replace(plain, name=f"{plain.name} bf16") if is_bf16 else quantised(plain, form, models)
    job = make_job(benchmark, threads, arguments, *(["--precision", "bf16"] if is_bf16 else []))
    save_sample(job.sample, *Reference(plain.model, plain.shapes, plain.inputs).sample(0))
    return benchmark, job, prepare_peers(benchmark, form, models, job.sample)


def measure(plain: Benchmark, form: str, threads: int, arguments: argparse.Namespace) -> Record:
    benchmark, job, peer_entries = prepare(plain, form, threads, arguments)
    path = job.folder / "narrow.json"
    facts = {
        "name": benchmark.name,
        "threads": threads,
        "trials": arguments.trials,
        "rounds": arguments.rounds,
        "corpus": corpus.overlap(plain, arguments.folder / "models"),
    }
    if facts.items() <= load(path).items() and not arguments.again:
        return load(path)

    library = tuned_library(job, arguments.trials)
    entries = {"ours": EngineFile("ours", library)} | peer_entries
    if not arguments.no_f32:
        entries["f32"] = EngineFile(
            "ours", tuned_library(make_job(plain, threads, arguments), arguments.trials)
        )

    result = facts | {"engines": compare_engines(entries, threads, job.sample, arguments.rounds, math.inf)}
    result["verified"] = verify(job, library)
    store(path, result)
    return result


def fastest(result: Record, names: list[str]) -> Record | None:
    timed = [record for name, record in result["engines"].items() if name in names and "times" in record]
    return min(timed, key=lambda record: median(record["times"]), default=None)


def speed_cell(result: Record, names: list[str]) -> str:
    other = fastest(result, names)
    return with_spread(ratios(other["times"], result["engines"]["ours"]["times"])) if other else NOTHING


def errors_cell(result: Record) -> str:
    records = [fastest(result, names) for names in (["ours"], COMPARED["ONNX Runtime"], COMPARED["OpenVINO"])]
    return " / ".join(f"{record['error']:.3f}" if record else NOTHING for record in records)


COLUMNS: Columns = {
    "model": lambda r: r["name"],
    "seen": lambda r: corpus.verdict(r["corpus"]),
    "threads": lambda r: r["threads"],
    "ms": lambda r: f"{median(r['engines']['ours']['times']):.2f}",
    **{f"speed over {title}": partial(speed_cell, names=names) for title, names in COMPARED.items()},
    "off f32: ours / ONNX Runtime / OpenVINO": errors_cell,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run narrow", description=__doc__)
    add = parser.add_argument
    add("benchmarks", nargs="+", metavar="MODEL", help="as for bench/run")
    add("--form", choices=FORMS, action="append", help="repeatable (int8)")
    add("--threads", type=int, action="append", help="repeatable (1 and 2)")
    add("--trials", type=int, default=2000, help="0 times the default schedules (%(default)s)")
    add("--rounds", type=int, default=15, help="of each comparison (%(default)s)")
    add("--target", default="native", help="as for tuned (%(default)s)")
    add("--no-f32", action="store_true", help="do not tune and time our f32 library")
    add("--again", action="store_true", help="time the libraries again")
    add("--prepare", action="store_true", help="only quantise the networks and convert them for the peers")
    add("--folder", type=Path, default=ROOT / "build-bench", help="for models and results (build-bench)")
    arguments = parser.parse_args()
    arguments.folder = arguments.folder.resolve()
    forms = arguments.form or ["int8"]

    try:
        plains = [catalog.find(text, 1, {}, arguments.folder / "models") for text in arguments.benchmarks]
        runs = product(plains, forms, arguments.threads or [1, 2])
        if arguments.prepare:
            for plain, form, threads in runs:
                prepare(plain, form, threads, arguments)
        else:
            results = [measure(plain, form, threads, arguments) for plain, form, threads in runs]
            publish(table(COLUMNS, results), arguments.folder, f"narrow-{'+'.join(forms)}.md")
    except BenchError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
