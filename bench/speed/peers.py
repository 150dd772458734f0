"""The peers, which are the other inference engines, and the files that they load.

A new peer needs a row here, a converter in convert.py, and a module in shared/engines.
"""

import hashlib
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import onnx

from bench.shared.catalog import Benchmark
from bench.shared.comparison import EngineFile
from bench.shared.programs import ROOT, BenchError, announce, failure_reason, python_module
from bench.shared.reference import with_shapes
from bench.shared.results import Record

CONVERSION_SECONDS = 900


@dataclass
class Peer:
    title: str  # rows with the same title are configurations of one peer, and the fastest counts
    engine: str
    file: str | None  # what its converter writes; without one it loads the ONNX file
    is_for_transformers: bool = False


PEERS = {
    "ort": Peer("ONNX Runtime", "ort", None),
    "ort_transformer": Peer("ONNX Runtime", "ort", "model.onnx", is_for_transformers=True),
    "openvino": Peer("OpenVINO", "openvino", "model.bin"),
    "ncnn": Peer("ncnn", "ncnn", "model.ncnn.bin"),
    "mnn": Peer("MNN", "mnn", "model.mnn"),
}


def fixed_model(benchmark: Benchmark, models: Path) -> Path:
    """The model with fixed shapes, in a folder whose name changes with the file and the converters."""
    facts = benchmark.model.stat()
    recipes = [
        (ROOT / "bench" / name).read_text()
        for name in ("speed/convert.py", "speed/pnnx_model.py", "requirements.txt")
    ]
    digest = hashlib.sha256(repr((facts.st_size, facts.st_mtime, benchmark.shapes, recipes)).encode())
    path = (
        models / "converted" / f"{benchmark.name.replace(' ', '-')}-{digest.hexdigest()[:8]}" / "model.onnx"
    )
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".partial").write_bytes(with_shapes(benchmark.model, benchmark.shapes))
        path.with_suffix(".partial").replace(path)
    return path


def has_attention(model: Path) -> bool:
    operators = [node.op_type for node in onnx.load(model).graph.node]
    return "Attention" in operators or ("Softmax" in operators and operators.count("MatMul") > 2)


def converted(name: str, file: str, model: Path, sample: Path) -> Path:
    folder, partial, log = (model.with_name(name + suffix) for suffix in ("", ".partial", ".log"))
    if not folder.exists():
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        command = announce(*python_module("bench.speed.convert"), name, model, sample)
        with log.open("w") as out:
            try:
                done = subprocess.run(
                    command, cwd=partial, stdout=out, stderr=out, timeout=CONVERSION_SECONDS
                )
            except subprocess.TimeoutExpired:
                raise BenchError(f"not done in {CONVERSION_SECONDS} s") from None
        if done.returncode or not (partial / file).exists():
            raise BenchError(failure_reason(done.returncode, log))
        partial.rename(folder)
    return folder / file


def prepare(
    benchmark: Benchmark, models: Path, sample: Path
) -> tuple[dict[str, EngineFile], dict[str, Record]]:
    """Converts the model for each peer. Returns the files to load, and why other peers have none."""
    model = fixed_model(benchmark, models)
    entries, absent = {}, {}
    for name, peer in PEERS.items():
        if peer.is_for_transformers and not has_attention(model):
            continue
        try:
            entries[name] = EngineFile(
                peer.engine, converted(name, peer.file, model, sample) if peer.file else model
            )
        except BenchError as error:
            absent[name] = {"absent": f"does not convert: {error}"}
    return entries, absent
