"""The decoders, and their files for each engine. A file is made when it is first asked for, and then kept."""

import json
import re
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import tokenizers

from bench.shared.overlay import overlay_python
from bench.shared.programs import ROOT, call, python_module
from library import Array

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
NAMES = ["smollm2", "qwen3"]  # the second has seeded weights, and the first one's tokeniser
BLOCK = 32
OPTIMUM_PACKAGES = ["optimum-intel==2.4.0", "nncf==3.4.0"]
# The First Book of Samuel in the King James Bible, which is in the public domain: about 33,000 tokens.
VERSES = "1sam1:1-31:13"


def once(path: Path, make: Callable[[Path], object]) -> Path:
    """Has the file or folder made under another name first, so that an interruption leaves no half of it."""
    if not path.exists():
        partial = path.with_name(f"partial-{path.name}")
        shutil.rmtree(partial, ignore_errors=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        make(partial)
        partial.rename(path)
    return path


def download(name: str) -> Path:
    patterns = ["*.json", "merges.txt", "model.safetensors"]
    return Path(huggingface_hub.snapshot_download(name, allow_patterns=patterns, ignore_patterns="*/*"))


def run_genai_builder(source: Path, precision: str, output: Path, *options: str) -> None:
    words = ["-i", source, "-o", output, "-c", output / "cache", "-p", precision, "-e", "cpu"]
    builder = python_module("onnxruntime_genai.models.builder")
    call(*builder, *words, "--extra_options", "hf_token=false", *options)


def keep_last_position(model: Path, output: Path) -> None:
    """Writes a graph whose output layer sees only the last position. It reads the same file of weights."""
    proto = onnx.load(model, load_external_data=False)
    graph = proto.graph
    [(place, head)] = [(place, node) for place, node in enumerate(graph.node) if "logits" in node.output]
    graph.initializer.append(onnx.numpy_helper.from_array(np.array([-1]), "last_position"))
    gather = onnx.helper.make_node("Gather", [head.input[0], "last_position"], ["last_state"], axis=1)
    head.input[0] = "last_state"
    graph.node.insert(place, gather)
    graph.output[0].type.tensor_type.shape.dim[1].dim_value = 1
    output.write_bytes(proto.SerializeToString())


@dataclass
class Model:
    name: str
    root: Path

    @property
    def folder(self) -> Path:
        return self.root / self.name

    def source(self) -> Path:
        """A folder as Hugging Face has them."""
        if self.name == "smollm2":
            return download(SMOLLM2)
        seeded = python_module("bench.generation.seeded")
        return once(self.folder / "source", lambda path: call(*seeded, download(SMOLLM2), path))

    def setting(self, key: str) -> int:
        config = json.loads((self.source() / "config.json").read_text())
        return int(({"head_dim": config["hidden_size"] // config["num_attention_heads"]} | config)[key])

    def cache_elements(self, length: int) -> int:
        heads = self.setting("num_hidden_layers") * self.setting("num_key_value_heads")
        return 2 * heads * length * self.setting("head_dim")

    def tokeniser(self) -> tokenizers.Tokenizer:
        return tokenizers.Tokenizer.from_file(str(self.source() / "tokenizer.json"))

    def tokens(self) -> Path:
        """A .npy file with a long text."""

        def make(path: Path) -> None:
            text = re.sub(r"^\S+ ", "", call("bible", "-f", VERSES), flags=re.MULTILINE)
            np.save(path, np.array(self.tokeniser().encode(text).ids, np.int64))

        return once(self.folder / "tokens.npy", make)

    def float_logits(self, length: int) -> Array:
        """PyTorch's, in f32, for each position at the start of the text."""
        words = [*python_module("bench.generation.float_logits"), self.source(), self.tokens(), length]
        logits: Array = np.load(once(self.folder / f"logits-{length}.npy", lambda path: call(*words, path)))
        return logits

    def torch_f32(self) -> Path:
        words = [sys.executable, ROOT / "examples/export_decoder.py", self.source()]
        return once(self.folder / "torch-f32", lambda path: call(*words, path / "model.onnx")) / "model.onnx"

    def genai_f32(self) -> Path:
        folder = once(self.folder / "genai-f32", lambda path: run_genai_builder(self.source(), "fp32", path))
        return folder / "model.onnx"

    def genai_int4(self) -> Path:
        options = [f"block_size={BLOCK}", "is_symmetric=true", "accuracy_level=4", "shared_embeddings=true"]
        folder = self.folder / "genai-int4"
        return (
            once(folder, lambda path: run_genai_builder(self.source(), "int4", path, *options)) / "model.onnx"
        )

    def genai_int4_last(self) -> Path:
        model = self.genai_int4()
        return once(model.with_name("last.onnx"), lambda path: keep_last_position(model, path))

    def gguf(self) -> Path:
        writer = python_module("bench.generation.write_gguf")
        return once(self.folder / "q4_0.gguf", lambda path: call(*writer, self.source(), path))

    def openvino(self) -> Path:
        def make(path: Path) -> None:
            python = overlay_python(self.root / "optimum", OPTIMUM_PACKAGES)
            # CI=true keeps NNCF from reporting its use.
            export = [
                "env",
                "CI=true",
                python,
                "-Pm",
                "bench.generation.optimum_command",
                "export",
                "openvino",
            ]
            task = ["--task", "text-generation-with-past", "--disable-convert-tokenizer"]
            weights = [
                "--weight-format",
                "int4",
                "--sym",
                "--group-size",
                BLOCK,
                "--ratio",
                1,
                "--all-layers",
            ]
            call(*export, "--model", self.source(), *task, *weights, path)

        return once(self.folder / "openvino-int4", make) / "openvino_model.xml"


def stored_bytes(tensor: onnx.TensorProto) -> int:
    return len(tensor.raw_data) + sum(
        int(item.value) for item in tensor.external_data if item.key == "length"
    )


def weight_bytes(file: Path, packed_bytes: int = sys.maxsize) -> int:
    """What a step must read: all but the tables of sines and cosines, of which it takes one row.

    An engine that packs the file's weights into fewer bytes need read only those.
    """
    if file.suffix != ".onnx":
        return (file.with_suffix(".bin") if file.suffix == ".xml" else file).stat().st_size
    tensors = onnx.load(file, load_external_data=False).graph.initializer
    tables = [tensor for tensor in tensors if tensor.name in ("cos_cache", "sin_cache")]
    return min(sum(map(stored_bytes, tensors)), packed_bytes) - sum(map(stored_bytes, tables))
