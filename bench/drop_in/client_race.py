"""The work of clients.py, in the environment that has the clients. Arguments: FOLDER ONLY TRIALS ROUNDS."""

import os
import random
import sys
import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import onnxruntime
from PIL import Image, ImageDraw, ImageFont

import tensor_tuned
import tensor_tuned.onnxruntime
from bench.shared.programs import call
from bench.shared.results import publish
from network import TOLERANCE, relative_error
from timing import ratios, time_interleaved, with_spread

Opener = Callable[..., Any]  # called as onnxruntime.InferenceSession is
Tasks = dict[str, Callable[[], Any]]

PAGE_SIZE, MARGIN, LINE_PITCH, FONT_PIXELS = (1240, 1000), 70, 48, 26
SENTENCES = 64
THEIRS = onnxruntime.InferenceSession


def verses() -> list[str]:
    return [line.partition(" ")[2] for line in call("bible", "-f", "Gen1:1-Gen12:20").splitlines()]


def render_page() -> np.ndarray[Any, Any]:
    page = Image.new("RGB", PAGE_SIZE, "white")
    font = ImageFont.truetype("DejaVuSerif.ttf", FONT_PIXELS)
    lines = [line for verse in verses() for line in textwrap.wrap(verse, 72)]
    for top, line in zip(range(MARGIN, PAGE_SIZE[1] - MARGIN, LINE_PITCH), lines, strict=False):
        ImageDraw.Draw(page).text((MARGIN, top), line, "black", font)
    return np.asarray(page)


def ocr(opener: Opener) -> Tasks:
    from rapidocr import RapidOCR

    with patch("rapidocr.inference_engine.onnxruntime.main.InferenceSession", opener):
        engine, page = RapidOCR(params={"Global.log_level": "error"}), render_page()
        engine(page)  # it opens its models when it first needs them
    return {"RapidOCR, a page": lambda: engine(page).txts}


def embeddings(opener: Opener) -> Tasks:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(
        "Xenova/all-MiniLM-L6-v2", backend="onnx", model_kwargs={"file_name": "onnx/model.onnx"}
    )
    runner = model[0].auto_model
    runner.session = opener(str(runner.path))
    sentences = random.Random(0).sample(verses(), SENTENCES)
    return {
        f"Sentence Transformers, batches of {size}": partial(model.encode, sentences, batch_size=size)
        for size in (1, 32)
    }


def with_provider(path: str, sess_options: object = None, providers: object = None) -> object:
    return THEIRS(path, sess_options, [tensor_tuned.onnxruntime.PROVIDER])


def tuning_first(trials: int, path: str, **_: object) -> object:
    tensor_tuned.tune(path, trials=trials, seed=1, quiet=True)
    return THEIRS(path)


def agree(actual: Any, expected: Any) -> bool:  # noqa: ANN401
    return bool(
        relative_error(actual, expected) <= TOLERANCE
        if isinstance(expected, np.ndarray)
        else actual == expected
    )


def race(client: Callable[[Opener], Tasks], rounds: int) -> Iterator[list[str]]:
    openers: dict[str, Opener] = {
        "theirs": THEIRS,
        "provider": with_provider,
        "session": tensor_tuned.InferenceSession,
    }
    tasks = {name: client(opener) for name, opener in openers.items()}
    for title, theirs in tasks["theirs"].items():
        calls = {name: own[title] for name, own in tasks.items()}
        expected = theirs()
        is_same = len(expected) > 0 and all(agree(run(), expected) for run in calls.values())
        times, _ = time_interleaved(calls, rounds, 0, min_calls=1)
        speeds = [with_spread(ratios(times["theirs"], times[name])) for name in ("provider", "session")]
        yield [title, "same" if is_same else "DIFFERS", with_spread(times["theirs"], ".0f"), *speeds]


def main() -> int:
    folder, only, trials, rounds = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
    records = folder / f"client-records-{trials}"  # its tuned.db applies, if it has one
    records.mkdir(exist_ok=True)
    os.chdir(records)
    tensor_tuned.onnxruntime.register()

    rows = [
        ["client", "result", "ONNX Runtime, ms", "speed with the provider", "with our session"],
        ["---"] * 5,
    ]
    for client in ocr, embeddings:
        if only in ("", client.__name__):
            if trials:
                client(partial(tuning_first, trials))
            rows += race(client, rounds)
    publish("\n".join(f"| {' | '.join(row)} |" for row in rows), folder, "clients.md")
    return int(any("DIFFERS" in row for row in rows))


if __name__ == "__main__":
    sys.exit(main())
