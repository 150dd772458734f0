"""Times prompts and steps of decoders with 4-bit weights: ours, llama.cpp, ONNX Runtime and OpenVINO.

All have symmetric blocks of 32, a quantised output layer, and logits for the last position only. We compile
ONNX Runtime's file. The steps at a length are the last ones that lead up to it, on the prompt's cache.

Files, databases and libraries are kept. Each job's folder gets generation.json, in which a run replaces only
the engines and lengths that it timed. The status is 1 if a step failed or some logits are far off.
"""

import argparse
import sys
from pathlib import Path

from bench.generation import libraries, tables
from bench.generation.decoder_process import FIRST_PROMPT_TOKENS
from bench.generation.measure import Comparison, Entry
from bench.generation.models import NAMES, Model, weight_bytes
from bench.shared.job import job_folder
from bench.shared.programs import BenchError
from bench.shared.results import Record, load, load_all, publish, store

RESULT_NAME = "generation.json"
USUAL_ENGINES = ["ours", "ours_f16", "llama_flash", "llama_plain", "ort", "openvino"]
ENGINES = [*USUAL_ENGINES, "llama_flash_f32", "llama_plain_f32"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run generation", description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=NAMES, default=NAMES, help="(both)")
    add(
        "--engines",
        nargs="+",
        choices=ENGINES,
        default=USUAL_ENGINES,
        help="f16 and f32 are the cache's type",
    )
    add("--threads", nargs="+", type=int, default=[1, 2], help="(1 2)")
    add("--lengths", nargs="+", type=int, default=[256, 2048], help="of prompts and contexts (256 2048)")
    add("--capacities", nargs="+", type=int, default=[], help="also build `ours` for caches of at most these")
    add("--prompt-rounds", type=int, default=3, help="(%(default)s)")
    add("--rounds", type=int, default=7, help="of steps (%(default)s)")
    add("--steps", type=int, default=12, help="in a turn (%(default)s)")
    add("--starts", type=int, default=1, help="processes in which the first token is timed (%(default)s)")
    libraries.add_build_options(parser)
    add("--prepare", action="store_true", help="only make the files and the libraries")
    add("--tables", action="store_true", help="only write the tables of all stored results")
    arguments = parser.parse_args()

    counts = [arguments.prompt_rounds, arguments.rounds, arguments.steps, arguments.starts]
    if min(*counts, *arguments.threads) < 1:
        parser.error("--threads, --prompt-rounds, --rounds, --steps and --starts start at 1")
    if min(arguments.lengths + arguments.capacities) < FIRST_PROMPT_TOKENS:
        parser.error(f"--lengths and --capacities start at {FIRST_PROMPT_TOKENS}")
    return arguments


def peer_entry(engine: str, model: Model, capacity: int) -> Entry:
    if engine == "ort":
        file, element_bytes = model.genai_int4_last(), 4
    elif engine == "openvino":
        file, element_bytes = model.openvino(), 1
    else:
        file, element_bytes = model.gguf(), 4 if engine.endswith("f32") else 2
    return Entry(file, weight_bytes(file), element_bytes, capacity)


def our_entries(engine: str, model: Model, threads: int, arguments: argparse.Namespace) -> dict[str, Entry]:
    file, is_half = model.genai_int4(), engine == "ours_f16"
    options = [
        *libraries.decoder_options(model, file),
        *libraries.LAST_LOGITS,
        *libraries.HALF_CACHE * is_half,
    ]
    job = libraries.new_job(f"{model.name} {engine}", file, options, threads, arguments)
    database = libraries.find_records(job, libraries.typical_sizes(arguments.lengths), arguments)

    def entry(library: Path, capacity: int) -> Entry:
        weights = weight_bytes(file, libraries.report(library)["weight_bytes"])
        return Entry(library, weights, 2 if is_half else 4, capacity)

    name = engine if database else f"{engine}_untuned"
    entries = {name: entry(libraries.build(job, database), max(arguments.lengths))}
    for capacity in [] if is_half else arguments.capacities:
        library = libraries.build(libraries.with_capacity(job, capacity), database, f"capacity-{capacity}")
        entries[f"{name}_capacity_{capacity}"] = entry(library, capacity)
    return entries


def make_entries(model: Model, threads: int, arguments: argparse.Namespace) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for engine in arguments.engines:
        if engine.startswith("ours"):
            entries |= our_entries(engine, model, threads, arguments)
        else:
            entries[engine] = peer_entry(engine, model, max(arguments.lengths))
    return entries


def run_job(model: Model, threads: int, entries: dict[str, Entry], arguments: argparse.Namespace) -> Record:
    folder = job_folder(arguments.folder, f"{model.name} generation", arguments.target, threads)
    folder.mkdir(parents=True, exist_ok=True)
    records = Comparison(model, entries, threads, folder).measure(arguments)

    result: Record = {"name": model.name, "threads": threads, "engines": {}} | load(folder / RESULT_NAME)
    for engine, record in records.items():
        result["engines"].setdefault(engine, {}).update(record)
    store(folder / RESULT_NAME, result)
    return result


def main() -> int:
    arguments = parse_arguments()
    results, has_failed = load_all(arguments.folder, RESULT_NAME) if arguments.tables else [], False

    for name in [] if arguments.tables else arguments.models:
        model = Model(name, arguments.folder)
        for threads in arguments.threads:
            try:
                entries = make_entries(model, threads, arguments)
                if not arguments.prepare:
                    results.append(run_job(model, threads, entries, arguments))
            except BenchError as error:
                print(f"error: {name}, threads {threads}: {error}", file=sys.stderr)
                has_failed = True

    if results:
        publish(tables.render(results), arguments.folder, "generation.md")
    return int(has_failed or not all(map(tables.is_right, results)))


if __name__ == "__main__":
    sys.exit(main())
