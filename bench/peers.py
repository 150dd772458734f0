"""The other engines, and the files that they load. To add one: a row here, a converter and an engine."""

import hashlib
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import onnx

from contest import Entry
from job import ROOT, BenchError, Record, announce, last_words
from reference import with_shapes
from subjects import Subject

CONVERSION_SECONDS = 900


@dataclass
class Peer:
    title: str  # of the rows with one title, the faster counts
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


def fixed_model(subject: Subject, models: Path) -> Path:
    """The model with fixed shapes, in a folder whose name changes with the file and the converters."""
    facts = subject.model.stat()
    recipes = [
        (ROOT / "bench" / name).read_text() for name in ("convert.py", "pnnx_model.py", "requirements.txt")
    ]
    digest = hashlib.sha256(repr((facts.st_size, facts.st_mtime, subject.shapes, recipes)).encode())
    path = models / "converted" / f"{subject.name.replace(' ', '-')}-{digest.hexdigest()[:8]}" / "model.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".partial").write_bytes(with_shapes(subject.model, subject.shapes))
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
        command = announce(sys.executable, ROOT / "bench/convert.py", name, model, sample)
        with log.open("w") as out:
            try:
                done = subprocess.run(
                    command, cwd=partial, stdout=out, stderr=out, timeout=CONVERSION_SECONDS
                )
            except subprocess.TimeoutExpired:
                raise BenchError(f"not done in {CONVERSION_SECONDS} s") from None
        if done.returncode or not (partial / file).exists():
            raise BenchError(last_words(done.returncode, log))
        partial.rename(folder)
    return folder / file


def enter(subject: Subject, models: Path, sample: Path) -> tuple[dict[str, Entry], dict[str, Record]]:
    """The peers that have a file to load, and why the others have none."""
    model = fixed_model(subject, models)
    entries, absent = {}, {}
    for name, peer in PEERS.items():
        if peer.is_for_transformers and not has_attention(model):
            continue
        try:
            entries[name] = Entry(
                peer.engine, converted(name, peer.file, model, sample) if peer.file else model
            )
        except BenchError as error:
            absent[name] = {"absent": f"does not convert: {error}"}
    return entries, absent
