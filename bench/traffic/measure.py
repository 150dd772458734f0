"""Builds one model's libraries for one thread count, and replays its mix on them and on the peers."""

import argparse
import math
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.shared.catalog import Benchmark
from bench.shared.comparison import TURN_SECONDS, EngineFile
from bench.shared.job import Job
from bench.shared.programs import BUILD, call, python_module
from bench.shared.results import Record, load, store
from bench.traffic import cuts, shape_change
from bench.traffic.errors import QUANTISED
from bench.traffic.mixes import Mix, Request
from bench.traffic.replay import replay

MAX_REPEATS = 20  # of one request in a turn


def peers_saturate() -> bool:
    """On x86 without VNNI, the peers' int8 sums overflow, but for ONNX Runtime's exact mode."""
    flags = set(Path("/proc/cpuinfo").read_text().split())
    return "sse2" in flags and not flags & {"avx512_vnni", "avx_vnni"}


def optimised_for_transformers(model: Path, folder: Path) -> Path:
    """Level 0, as the session's own rewrites would hide the attention from it. They follow on loading."""
    path = folder / f"transformer-{model.stat().st_size}-{model.stat().st_mtime_ns}.onnx"
    if not path.exists():
        partial = path.with_suffix(".partial")
        options = ["--input", model, "--output", partial, "--model_type", "bert", "--opt_level", 0]
        call(*python_module("onnxruntime.transformers.optimizer"), *options)
        partial.replace(path)
    return path


def find_peers(model: Path, mix: Mix, arguments: argparse.Namespace) -> dict[str, EngineFile]:
    """The reference comes first."""
    engines = (
        ["ort_exact"] * (mix.check is QUANTISED and peers_saturate())
        + ["ort"]
        + ["openvino"] * (not mix.is_whole)
    )
    peers = {engine: EngineFile(engine, model) for engine in engines if engine not in arguments.without}
    if mix.is_bert and "ort_transformer" not in arguments.without:
        peers["ort_transformer"] = EngineFile("ort", optimised_for_transformers(model, arguments.models))
    return peers


def build(job: Job, name: str, database: Path | None) -> Record:
    """Builds NAME.so, unless it was made from the same files. Returns its bytes, seconds and report."""
    library, path = job.folder / f"{name}.so", job.folder / f"{name}.json"
    sources = [BUILD / "apply-best", job.model, *([database] if database else [])]

    def stamp() -> list[str]:
        return [f"{source} {source.stat().st_mtime_ns}" for source in sources]

    record = load(path)
    if not library.exists() or record.get("sources") != stamp():
        began = time.perf_counter()
        report = job.apply(library.name, *(["--db", database] if database else []))
        record = {"seconds": time.perf_counter() - began, "bytes": library.stat().st_size, "report": report}
        store(path, record | {"sources": stamp()})
    return record


def sample_options(job: Job, requests: list[Request]) -> list[str]:
    """Tuning sees the first request, the last, and one between."""
    options = []
    for number in sorted({0, len(requests) // 2, len(requests) - 1}):
        files = {
            name: job.folder / f"sample-{number}-{n}.npy" for n, name in enumerate(requests[number].inputs)
        }
        for name, file in files.items():
            np.save(file, requests[number].inputs[name])
        options += ["--sample", ",".join(f"{name}={file}" for name, file in files.items())]
    return options


def build_all(job: Job, samples: list[str], arguments: argparse.Namespace) -> dict[str, Record]:
    libraries = {}
    if "untuned" not in arguments.without:
        libraries["untuned"] = build(job, "untuned", None)
    if arguments.db:
        libraries["tuned"] = build(job, "tuned", arguments.db)
    elif arguments.trials:
        tuning = job.tune(arguments.trials, *samples)
        libraries["tuned"] = build(job, "tuned", job.database) | {"tuning": tuning}
    return libraries


def beside_fixed(job: Job, mix: Mix, request: Request, ms: float, arguments: argparse.Namespace) -> Record:
    """Repeats one request on the open library, and on one that is built for its shapes in the same way."""
    shapes = {name: list(array.shape) for name, array in request.inputs.items()}
    folder = job.folder / "-".join(["fixed", *map(str, request.sizes.values())])
    folder.mkdir(exist_ok=True)
    fixed = replace(job, bindings=Benchmark(folder.name, job.model, shapes).bindings, folder=folder)

    kind = "tuned" if arguments.trials else "untuned"
    if arguments.trials:
        fixed.tune(arguments.trials)
    library = build(fixed, kind, fixed.database if arguments.trials else None)

    entries = {
        "fixed": EngineFile("ours", folder / f"{kind}.so"),
        "open": EngineFile("ours", job.folder / f"{kind}.so"),
    }
    repeats = min(math.ceil(1e3 * TURN_SECONDS / ms), MAX_REPEATS)
    engines = replay(entries, job.threads, [request.inputs] * repeats, arguments.rounds, mix.check)
    return {"sizes": request.sizes, "kind": kind, "library": library, "engines": engines}


def choose_evenly(durations: list[float], count: int) -> list[int]:
    """The numbers of requests: the middle one of each of `count` equal groups, from the short to the long."""
    ranked = sorted(range(len(durations)), key=durations.__getitem__)
    return list(dict.fromkeys(ranked[len(ranked) * (2 * group + 1) // (2 * count)] for group in range(count)))


def measure(job: Job, mix: Mix, requests: list[Request], arguments: argparse.Namespace) -> Record:
    others = mix.draw(np.random.default_rng(arguments.seed + 1), len(requests)) if mix.is_whole else []
    samples = sample_options(job, others) if others else []
    libraries = build_all(job, samples, arguments)
    entries = find_peers(job.model, mix, arguments)
    entries |= {name: EngineFile("ours", job.folder / f"{name}.so") for name in libraries}
    feeds = [request.inputs for request in requests]
    result: Record = {
        "sizes": [request.sizes for request in requests],
        "libraries": libraries,
        "engines": replay(entries, job.threads, feeds, arguments.rounds, mix.check),
        "fixed": [],
    }
    if not libraries:
        return result

    ours = list(libraries)[-1]
    with ProcessPoolExecutor(1) as pool:  # whose end unloads the library
        timing = pool.submit(shape_change.microseconds, entries[ours].file, job.threads, feeds)
        result["shape_change_us"] = timing.result()
        if mix.cut:
            records = ["--db", arguments.db or job.database] if ours == "tuned" else []
            result["cut_errors"] = pool.submit(cuts.errors_when_cut, job, mix.cut, feeds, *records).result()

    durations = [statistics.median(times) for times in result["engines"][ours]["times"]]
    for number in choose_evenly(durations, arguments.fixed):
        result["fixed"].append(beside_fixed(job, mix, requests[number], durations[number], arguments))
    return result
