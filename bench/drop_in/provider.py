"""Checks and times models through our execution provider, beside our own library and ONNX Runtime alone.

Nothing is tuned. MODEL+ is the model with an operator that we lack in its middle: a Scaler that changes
nothing. Its own library is that of the model without it. The status is 1 if a result is wrong.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import onnx

from bench.shared import catalog
from bench.shared.comparison import EngineFile, compare_engines
from bench.shared.markdown_table import Columns, table
from bench.shared.programs import BUILD, ROOT, BenchError, call
from bench.shared.reference import Reference, with_shapes
from bench.shared.results import Record, publish
from bench.shared.sample import save_sample
from network import TOLERANCE
from timing import ratios, with_spread

NAMES = [*catalog.NAMES, "vit_base", "swin_t", "convnext_tiny", "resnet50+"]
COLUMNS: Columns = {
    "model": lambda row: row["model"],
    "threads": lambda row: row["threads"],
    "error": lambda row: f"{row['provider']['error']:.0e}",
    "ms": lambda row: with_spread(row["provider"]["times"], ".3g"),
    "time over our library's": lambda row: with_spread(
        ratios(row["provider"]["times"], row["ours"]["times"])
    ),
    "speed over ONNX Runtime": lambda row: with_spread(ratios(row["ort"]["times"], row["provider"]["times"])),
}


def add_lacking_operator(model: onnx.ModelProto) -> onnx.ModelProto:
    """After the middle one of the nodes whose first output is a float tensor of known shape."""
    model = onnx.shape_inference.infer_shapes(model)
    graph = model.graph
    floats = {
        own.name: own for own in graph.value_info if own.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
    }
    places = [place for place, node in enumerate(graph.node) if node.output[0] in floats]
    node = graph.node[place := places[len(places) // 2]]
    name, node.output[0] = node.output[0], "before_scaler"
    scaler = onnx.helper.make_node(
        "Scaler", node.output[:1], [name], domain="ai.onnx.ml", scale=[1.0], offset=[0.0]
    )
    graph.node.insert(place + 1, scaler)
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 1))
    return model


def measure(text: str, threads: int, arguments: argparse.Namespace, folder: Path) -> Record:
    benchmark = catalog.find(text.removesuffix("+"), 1, {}, arguments.folder / "models")
    model, library = folder / "model.onnx", folder / "model.so"
    model.write_bytes(with_shapes(benchmark.model, benchmark.shapes))
    call(BUILD / "apply-best", model, "-o", library, "--threads", threads, cwd=folder)
    sample = save_sample(folder / "sample.npz", *Reference(model, {}, benchmark.inputs).sample(0))
    if text.endswith("+"):
        onnx.save(add_lacking_operator(onnx.load(model)), model)

    files = {"ours": library, "provider": model, "ort": model}
    entries = {engine: EngineFile(engine, file) for engine, file in files.items()}
    records = compare_engines(entries, threads, sample, arguments.rounds)
    for engine, record in records.items():
        if "absent" in record:
            raise BenchError(f"{text}: {engine} {record['absent']}")
    return {"model": benchmark.name + "+" * text.endswith("+"), "threads": threads} | records


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run provider", description=__doc__)
    add = parser.add_argument
    add("benchmarks", nargs="*", metavar="MODEL", help=f"as for bench/run ({', '.join(NAMES)})")
    add("--threads", type=int, action="append", help="repeatable (1 and 2)")
    add("--rounds", type=int, default=15, help="of each comparison (%(default)s)")
    add("--folder", type=Path, default=ROOT / "build-bench", help="for models and results (build-bench)")
    arguments = parser.parse_intermixed_args()
    arguments.folder = arguments.folder.resolve()

    rows = []
    for text in arguments.benchmarks or NAMES:
        for threads in arguments.threads or [1, 2]:
            with tempfile.TemporaryDirectory() as folder:
                rows.append(measure(text, threads, arguments, Path(folder)))
    publish(
        f"ONNX Runtime {rows[0]['ort']['version']}\n\n{table(COLUMNS, rows)}", arguments.folder, "provider.md"
    )
    return int(any(row["provider"]["error"] > TOLERANCE for row in rows))


if __name__ == "__main__":
    sys.exit(main())
