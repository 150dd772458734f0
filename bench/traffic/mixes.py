"""Each model's mix of requests, which follows from a seed.

Sizes are spread evenly over their range, most on a logarithmic scale, and include both of its ends. So a few
requests cover the range as well as many, and small ones are the most common, as in real traffic.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pydoc_data.topics import topics

import huggingface_hub
import numpy as np
import tokenizers

from bench.shared.sample import Tensors
from bench.traffic.errors import DETECTIONS, ELEMENTS, QUANTISED, Check

Random = np.random.Generator

MINILM = "Xenova/all-MiniLM-L6-v2"
PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"
# The flow amplifies the encoder's rounding: ONNX Runtime with and without its optimiser differs by 2e-4.
PIPER_CUT = "/flow/flows.0/Concat_output_0", "/Mul_7_output_0"
# From the pitch to the phases of its harmonics. A last bit in the voice changes ONNX Runtime's sound by 0.7.
KOKORO_CUT = "/decoder/decoder/generator/Transpose_output_0", "/decoder/decoder/generator/Concat_3_output_0"
SILERO = "silero-vad==6.3", "silero_vad/data/silero_vad.onnx"
MIN_TOKENS, MAX_TOKENS = 4, 256
MAX_ASPECT = 4 / 3
MAX_BATCHED_SIDE = 400  # larger images come alone
WHISPER_LAYERS, WHISPER_HEADS, WHISPER_HEAD_SIZE = 4, 6, 64
WHISPER_FRAMES, WHISPER_POSITIONS, WHISPER_TEXT_TOKENS = 1500, 448, 50257


@dataclass
class Request:
    sizes: dict[str, int]  # for the report
    inputs: Tensors


def spread(random: Random, count: int, least: int, most: int) -> list[int]:
    """The least comes first, so the first request is the smallest in every size. The rest are shuffled."""
    steps = np.arange(count, dtype=np.float64)
    steps[1:-1] += random.uniform(-0.5, 0.5, steps[1:-1].size)
    random.shuffle(steps[1:])
    return [round(least * (most / least) ** (step / max(count - 1, 1))) for step in steps]


def tokenised_texts() -> list[list[int]]:
    """The sentences of Python's language reference, and runs of them, in the order of their lengths."""
    tokenizer = tokenizers.Tokenizer.from_file(huggingface_hub.hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)

    prose = " ".join(line for text in topics.values() for line in text.splitlines() if line[:1].isalpha())
    parts = list(dict.fromkeys(re.split(r"(?<=[.:]) +(?=[A-Z])", prose)))
    runs = [" ".join(parts[start : start + 2 + start % 11]) for start in range(0, len(parts), 5)]
    texts = (tokenizer.encode(text).ids for text in parts + runs)
    return sorted((text for text in texts if len(text) >= MIN_TOKENS), key=len)


def sentences(random: Random, count: int) -> list[Request]:
    """A batch is a text of the wanted length, and any that are no longer, padded to it."""
    texts = tokenised_texts()
    lengths = np.array([len(text) for text in texts])
    requests = []
    batches = spread(random, count, 1, 16)
    for batch, wanted in zip(batches, spread(random, count, MIN_TOKENS, MAX_TOKENS), strict=True):
        longest = max(int(np.searchsorted(lengths, wanted, side="right")) - 1, 0)
        ids, mask, kinds = (np.zeros((batch, lengths[longest]), np.int64) for _ in range(3))
        for row, number in enumerate([longest, *random.integers(longest + 1, size=batch - 1)]):
            ids[row, : lengths[number]], mask[row, : lengths[number]] = texts[number], 1
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": kinds}
        requests.append(Request({"batch": batch, "tokens": ids.shape[1]}, inputs))
    return requests


def text_lines(random: Random, count: int) -> list[Request]:
    return [
        Request(
            {"batch": batch, "width": width}, {"x": random.random((batch, 3, 48, width), np.float32) * 2 - 1}
        )
        for batch, width in zip(spread(random, count, 1, 6), spread(random, count, 32, 1600), strict=True)
    ]


def images(random: Random, count: int, least: int = 96, most: int = 1024, multiple: int = 1) -> list[Request]:
    requests = []
    for number, side in enumerate(spread(random, count, least, most)):
        stretch = MAX_ASPECT ** random.uniform(-0.5, 0.5)
        height, width = (
            multiple * round(min(max(n, least), most) / multiple) for n in (side * stretch, side / stretch)
        )
        batch = int(random.integers(2, 5)) if number % 3 == 2 and side <= MAX_BATCHED_SIDE else 1
        pixels = random.standard_normal((batch, 3, height, width), np.float32)
        requests.append(Request({"batch": batch, "height": height, "width": width}, {"x": pixels}))
    return requests


def decoding_steps(random: Random, count: int) -> list[Request]:
    """Evenly spaced steps of one transcript, in order. Each adds a token, and the last fills the cache."""

    def keys(length: int) -> Tensors:
        shape = (1, WHISPER_HEADS, length, WHISPER_HEAD_SIZE)
        return {part: random.standard_normal(shape, np.float32) for part in ("key", "value")}

    layers = [(keys(WHISPER_POSITIONS), keys(WHISPER_FRAMES)) for _ in range(WHISPER_LAYERS)]
    requests = []
    for past in map(round, np.linspace(1, WHISPER_POSITIONS - 1, count)):
        inputs: Tensors = {"input_ids": random.integers(WHISPER_TEXT_TOKENS, size=(1, 1))}
        for number, (own, audio) in enumerate(layers):
            inputs |= {f"past_key_values.{number}.decoder.{part}": own[part][:, :, :past] for part in own}
            inputs |= {f"past_key_values.{number}.encoder.{part}": audio[part] for part in audio}
        requests.append(Request({"past": past}, inputs))
    return requests


def pictures(random: Random, count: int, least: int, most: int, multiple: int = 1) -> list[Request]:
    """One at a time, 3 high for 4 wide unless the size is fixed, of coloured patches with noise on them."""
    requests = []
    for side in spread(random, count, least, most):
        height, width = (
            multiple * round(n / multiple) for n in (side * (1 if least == most else 0.75), side)
        )
        patches = (
            random.random((1, 3, height // 16 + 1, width // 16 + 1), np.float32).repeat(16, 2).repeat(16, 3)
        )
        pixels = (patches[..., :height, :width] + random.random((1, 3, height, width), np.float32)) / 2
        requests.append(Request({"height": height, "width": width}, {"x": pixels}))
    return requests


def sound_windows(random: Random, count: int) -> list[Request]:
    """Of 32 ms with 4 ms of context: a few harmonics, and noise. Every fourth is at 8 kHz."""
    requests = []
    for number in range(count):
        rate = 8000 if number % 4 == 3 else 16000
        phases = np.outer(np.arange(rate * 36 // 1000) / rate * random.uniform(90, 250), np.arange(1, 9))
        sound = np.sin(2 * np.pi * phases) @ random.random(8) / 8 + random.normal(0, 0.01, len(phases))
        state = random.normal(0, 0.3, (2, 1, 128)).astype(np.float32)
        inputs = {"input": sound[None].astype(np.float32), "state": state, "sr": np.array(rate)}
        requests.append(Request({"rate": rate}, inputs))
    return requests


def piper_phonemes(random: Random, count: int) -> list[Request]:
    """Letters, with a pad between each two, as Piper's front end gives them. Both noise scales are 0."""
    requests = []
    for length in spread(random, count, 8, 120):
        ids = np.zeros((1, 2 * length + 3), np.int64)
        ids[0, 0], ids[0, 2:-1:2], ids[0, -1] = 1, random.integers(14, 39, length), 2
        inputs = {
            "input": ids,
            "input_lengths": np.array(ids.shape[1:]),
            "scales": np.array([0, 1, 0], np.float32),
        }
        requests.append(Request({"phonemes": length}, inputs))
    return requests


def kokoro_phonemes(random: Random, count: int) -> list[Request]:
    """Letters between two pads, in a made-up voice."""
    requests = []
    for length in spread(random, count, 8, 40):
        ids = np.pad(random.integers(50, 69, (1, length)), [(0, 0), (1, 1)])
        style = random.normal(0, 0.1, (1, 256)).astype(np.float32)
        requests.append(
            Request({"phonemes": length}, {"input_ids": ids, "style": style, "speed": np.ones(1, np.float32)})
        )
    return requests


@dataclass
class Mix:
    draw: Callable[[Random, int], list[Request]]
    count: int  # by default: a few seconds of one core's time
    check: Check = field(default_factory=lambda: ELEMENTS)
    # A model that is in none of these three places is the user's to give.
    hub_file: tuple[str, str] | None = None  # a repository, and a path in it
    wheel_file: tuple[str, str] | None = None  # a package, and a path in it
    is_exported: bool = False  # by exports.py
    cut: tuple[str, str] | None = None  # see cuts.py
    is_bert: bool = False  # so ONNX Runtime's transformer optimiser applies
    is_optimised: bool = False  # the model is what that makes of the file
    is_whole: bool = (
        False  # its sizes depend on data, so it is tuned on samples; ONNX Runtime is its one peer
    )


def detector(draw: Callable[[Random, int], list[Request]], count: int) -> Mix:
    return Mix(draw, count, DETECTIONS, is_exported=True, is_whole=True)


MIXES = {
    "minilm": Mix(sentences, 32, hub_file=(MINILM, "onnx/model.onnx"), is_bert=True),
    "minilm_optimised": Mix(
        sentences, 32, hub_file=(MINILM, "onnx/model.onnx"), is_optimised=True, is_whole=True
    ),
    "minilm_int8": Mix(sentences, 32, QUANTISED, hub_file=(MINILM, "onnx/model_quantized.onnx")),
    "ppocr_v4_rec": Mix(text_lines, 24),
    "resnet50": Mix(images, 12, is_exported=True),
    "unet": Mix(images, 12, is_exported=True),
    "yolo": Mix(partial(images, multiple=32), 24, is_exported=True),
    "detr": Mix(partial(images, least=256, most=900), 5, is_exported=True),
    "whisper_decoder": Mix(decoding_steps, 64, is_exported=True),
    "ssdlite": detector(partial(pictures, least=320, most=320), 16),
    "faster_rcnn": detector(partial(pictures, least=480, most=640), 2),
    "mask_rcnn": detector(partial(pictures, least=480, most=640), 2),
    "yolo_nms": detector(partial(pictures, least=320, most=960, multiple=32), 12),
    "yolo_nms_dynamo": detector(partial(pictures, least=320, most=960, multiple=32), 12),
    "silero_vad": Mix(sound_windows, 512, wheel_file=SILERO, is_whole=True),
    "piper": Mix(piper_phonemes, 8, hub_file=PIPER, cut=PIPER_CUT, is_whole=True),
    "kokoro": Mix(kokoro_phonemes, 3, hub_file=KOKORO, cut=KOKORO_CUT, is_whole=True),
}
