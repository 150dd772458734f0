"""Int8 files as ONNX Runtime's quantiser writes them."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import onnx
from onnxruntime import quantization

from bench.shared.sample import Tensors

PER_CHANNEL_OPSET = 13
METHODS = ["MinMax", "Entropy", "Percentile"]


class Feeder(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: Iterable[Tensors]) -> None:
        self.samples = iter(samples)

    def get_next(self) -> Tensors | None:
        return next(self.samples, None)


def prepare(model: Path, folder: Path) -> Path:
    """With the preprocessing that its manual asks for, in an opset that has scales for each channel."""
    proto = onnx.load(model)
    if max(o.version for o in proto.opset_import if o.domain in ("", "ai.onnx")) < PER_CHANNEL_OPSET:
        proto = onnx.version_converter.convert_version(proto, PER_CHANNEL_OPSET)
    onnx.save(proto, folder / "raised.onnx")
    quantization.quant_pre_process(folder / "raised.onnx", folder / "prepared.onnx", skip_symbolic_shape=True)
    return folder / "prepared.onnx"


def static(
    model: Path,
    output: Path,
    samples: Iterable[Tensors],
    method: str = "MinMax",
    only: list[str] | None = None,
) -> None:
    """QDQ, with unsigned data and signed weights: the pair that x86 multiplies fastest."""
    with tempfile.TemporaryDirectory(dir=output.parent) as name:
        quantization.quantize_static(
            prepare(model, Path(name)),
            Path(name, "done.onnx"),
            Feeder(samples),
            op_types_to_quantize=only,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            calibrate_method=quantization.CalibrationMethod[method],
        )
        Path(name, "done.onnx").replace(output)


def dynamic(model: Path, output: Path) -> None:
    with tempfile.TemporaryDirectory(dir=output.parent) as name:
        quantization.quantize_dynamic(prepare(model, Path(name)), Path(name, "done.onnx"))
        Path(name, "done.onnx").replace(output)
