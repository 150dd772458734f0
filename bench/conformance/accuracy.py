"""What `tuned quantize` costs in accuracy.

recogniser, direction: PaddleOCR's models, given as folders with a model.onnx, on rendered lines of text.
photos: ResNet-50 with published weights, beside ONNX Runtime's quantiser, on crops of photographs.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

from bench.conformance import text_lines
from bench.shared import ort_quantiser
from bench.shared.markdown_table import NOTHING, Columns, table
from bench.shared.programs import BUILD, ROOT, BenchError, call
from bench.shared.results import Record
from library import Array, Session

CALIBRATION_LINES, TEST_LINES = 200, 500
WIDTHS = {"recogniser": 320, "direction": 192}
OCR_CONFIG = {
    "format": "RGB",
    "mean": [127.5] * 3,
    "normal": [0.00784314] * 3,
    "height": text_lines.HEIGHT,
    "feature_quantize_method": "KL",
    "weight_quantize_method": "MAX_ABS",
}
# scikit-image's photographs. The test has other crops of the first set, and crops of the second.
CALIBRATION_PHOTOS = ["astronaut.png", "coffee.png", "rocket.jpg", "camera.png", "gravel.png"]
OTHER_PHOTOS = ["chelsea.png", "motorcycle_left.png", "coins.png", "clock_motion.png", "ihc.png", "brick.png"]
CALIBRATION_CROPS, TEST_CROPS, SIDE = 64, 300, 224


def quantise(model: Path, config: Record, folder: Path) -> tuple[Path, Record]:
    (folder / "config.json").write_text(json.dumps(config | {"path": str(folder / "calib")}))
    output = folder / "int8.onnx"
    return output, json.loads(
        call(BUILD / "tuned", "quantize", model, output, folder / "config.json", "--json")
    )


def run_ort(model: Path, inputs: list[Array]) -> Array:
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    return np.concatenate([session.run(None, {session.get_inputs()[0].name: x})[0] for x in inputs])


def run_ours(model: Path, inputs: list[Array], like: Array, library: Path) -> Array:
    call(BUILD / "apply-best", model, "--shape", f"x={'x'.join(map(str, inputs[0].shape))}", "-o", library)
    results = []
    with Session(library, 0, inputs[:1], [like[:1]]) as session:
        for x in inputs:
            session.inputs[0][...] = x
            session.run()
            results.append(session.outputs[0].copy())
    return np.concatenate(results)


def edit_distance(a: str, b: str) -> int:
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        previous, row = row, [i]
        for j, y in enumerate(b, 1):
            row.append(min(previous[j] + 1, row[-1] + 1, previous[j - 1] + (x != y)))
    return row[-1]


def character_accuracy(scores: Array, texts: list[str], folder: Path) -> float:
    """One less the edits over the characters, spaces included."""
    characters = ["", *(folder / "characters.txt").read_text().splitlines(), " "]
    edits = 0
    for steps, text in zip(scores.argmax(-1), texts, strict=True):
        kept = steps[np.diff(steps, prepend=-1) != 0]
        edits += edit_distance("".join(characters[step] for step in kept).strip(), text)
    return 1 - edits / sum(map(len, texts))


def lines(kind: str, seeds: range) -> Iterator[tuple[Image.Image, str]]:
    """For the direction, every other one is upside down."""
    for seed in seeds:
        image, text = text_lines.render(seed, WIDTHS[kind])
        yield image.rotate(180 * (kind == "direction" and seed % 2)), text


def study_ocr(kind: str, source: Path, folder: Path) -> list[Record]:
    for number, (image, _) in enumerate(lines(kind, range(TEST_LINES, TEST_LINES + CALIBRATION_LINES))):
        image.save(folder / f"calib/{number:03}.png")
    model = source / "model.onnx"
    quantised, report = quantise(model, OCR_CONFIG | {"width": WIDTHS[kind]}, folder)
    images, texts = zip(*lines(kind, range(TEST_LINES)), strict=True)
    inputs = [np.asarray(image, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1 for image in images]

    def row(name: str, scores: Array) -> Record:
        if kind == "direction":
            return {"name": name, "score": np.mean(scores.argmax(-1) == np.arange(TEST_LINES) % 2)}
        return {"name": name, "score": character_accuracy(scores, list(texts), source)}

    expected = run_ort(model, inputs)
    return [
        row("f32", expected) | {"bytes_after": report["bytes_before"]},
        row("int8", run_ours(quantised, inputs, expected, folder / "int8.so")) | report,
        row("the same file in ONNX Runtime", run_ort(quantised, inputs)),
    ]


def crops(names: list[str], count: int) -> list[Array]:
    import skimage

    random, tensors = np.random.default_rng(count), []
    for number in range(count):
        photo = Image.open(Path(skimage.data.data_dir, names[number % len(names)])).convert("RGB")
        side = int(min(photo.size) * random.uniform(0.4, 1))
        left, top = (int(random.integers(length - side + 1)) for length in photo.size)
        pixels = np.asarray(photo.resize((SIDE, SIDE), box=(left, top, left + side, top + side))) / 255
        normalised = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        tensors.append(np.ascontiguousarray(normalised.transpose(2, 0, 1)[None], np.float32))
    return tensors


def published_resnet(path: Path) -> Path:
    import timm
    import torch

    from bench.shared import export

    if not path.exists():
        network = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
        export.export(network, path, torch.zeros(1, 3, SIDE, SIDE), dynamo=True)
    return path


def agreement(scores: Array, expected: Array) -> Record:
    error = np.linalg.norm(scores - expected) / np.linalg.norm(expected)
    return {"score": np.mean(scores.argmax(-1) == expected.argmax(-1)), "off": error}


def study_photos(folder: Path) -> list[Record]:
    model = published_resnet(folder / "resnet50.onnx")
    calibration = crops(CALIBRATION_PHOTOS, CALIBRATION_CROPS)
    inputs = crops(CALIBRATION_PHOTOS, TEST_CROPS) + crops(OTHER_PHOTOS, TEST_CROPS)
    for number, x in enumerate(calibration):
        np.save(folder / f"calib/{number:03}.npy", x)
    expected = run_ort(model, inputs)

    quantised, report = quantise(model, {"feature_quantize_method": "KL"}, folder)
    results = [("ours, KL", run_ours(quantised, inputs, expected, folder / "int8.so"), report)]
    for method in ort_quantiser.METHODS:
        theirs = folder / f"{method}.onnx"
        if not theirs.exists():
            ort_quantiser.static(model, theirs, ({"x": x} for x in calibration), method)
        results.append(
            (f"ONNX Runtime's, {method}", run_ort(theirs, inputs), {"bytes_after": theirs.stat().st_size})
        )
    return [
        facts | {"name": f"{title}: {name}"} | agreement(scores[half], expected[half])
        for title, half in {"same photographs": slice(TEST_CROPS), "others": slice(TEST_CROPS, None)}.items()
        for name, scores, facts in results
    ]


COLUMNS: Columns = {
    "model": lambda r: r["name"],
    "accuracy, or same top class": lambda r: f"{100 * r['score']:.2f}%",
    "outputs' error": lambda r: f"{100 * r['off']:.2f}%" if "off" in r else NOTHING,
    "MB": lambda r: f"{r['bytes_after'] / 1e6:.3f}" if "bytes_after" in r else NOTHING,
    "FLOPs in int8": lambda r: f"{100 * r['int8_share']:.1f}%" if "int8_share" in r else NOTHING,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="bench/run accuracy", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", choices=[*WIDTHS, "photos"])
    parser.add_argument("source", nargs="?", type=Path, metavar="FOLDER", help="of an OCR model")
    parser.add_argument("--folder", type=Path, default=ROOT / "build-bench", help="for models (build-bench)")
    arguments = parser.parse_args()
    if (arguments.study == "photos") != (arguments.source is None):
        parser.error("the OCR studies take a folder, and photos takes none")
    folder = arguments.folder.resolve() / "accuracy" / arguments.study
    (folder / "calib").mkdir(parents=True, exist_ok=True)
    try:
        rows = (
            study_ocr(arguments.study, arguments.source, folder) if arguments.source else study_photos(folder)
        )
    except BenchError as error:
        sys.exit(f"error: {error}")
    print(table(COLUMNS, rows))


if __name__ == "__main__":
    main()
