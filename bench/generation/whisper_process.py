"""The process of one engine that transcribes. Its arguments are ENGINE ENCODER DECODER THREADS SAMPLE.

For each line of standard input it transcribes the sample, and answers with a line of JSON.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import tensor_tuned
from bench.shared.engine_process import open_answers
from bench.shared.engines.ort import open_session
from library import Array

Step = Callable[[Array], Array]  # from new tokens to their logits
Listen = Callable[[Array], Step]  # encodes a spectrogram, and starts a text

MAX_TOKENS = 200


def load_ours(encoder_file: Path, decoder_file: Path, threads: int) -> Listen:
    encoder, decoder = (
        tensor_tuned.Session(encoder_file, threads),
        tensor_tuned.Session(decoder_file, threads),
    )
    names = [info.name for info in encoder.get_outputs() if "cross" in info.name]

    def listen(features: Array) -> Step:
        outputs = encoder.run(names, {"audio_features": features})
        audio = {name.replace("present", "past"): array for name, array in zip(names, outputs, strict=True)}
        decoder.reset_state()
        return lambda tokens: decoder.run(None, audio | {"input_ids": tokens})[0]

    return listen


def load_ort(encoder_file: Path, decoder_file: Path, threads: int) -> Listen:
    """Keys and values stay in ONNX Runtime's own memory, and those of the audio are bound once."""
    # Each session has its own threads, and the idle ones must not spin on the others' cores.
    encoder = open_session(str(encoder_file), threads, {"session.force_spinning_stop": "1"})
    decoder = open_session(str(decoder_file), threads)
    names = [value.name for value in encoder.get_outputs() if "cross" in value.name]
    outputs = [value.name for value in decoder.get_outputs()]
    _, heads, _, head_size = decoder.get_outputs()[1].shape

    def listen(features: Array) -> Step:
        binding = decoder.io_binding()
        for name, array in zip(names, encoder.run(names, {"audio_features": features}), strict=True):
            binding.bind_cpu_input(name.replace("present", "past"), array)
        for name in outputs[1:]:
            binding.bind_cpu_input(name.replace("present", "past"), np.zeros((1, heads, 0, head_size), "f"))

        def step(tokens: Array) -> Array:
            binding.bind_cpu_input("input_ids", tokens)
            for name in outputs:
                binding.bind_output(name)
            decoder.run_with_iobinding(binding)
            logits, *present = binding.get_outputs()
            for name, value in zip(outputs[1:], present, strict=True):
                binding.bind_ortvalue_input(name.replace("present", "past"), value)
            return np.asarray(logits.numpy())

        return step

    return listen


def main() -> None:
    answers = open_answers()
    engine, encoder, decoder, threads, sample = sys.argv[1:]
    listen = {"ours": load_ours, "ort": load_ort}[engine](Path(encoder), Path(decoder), int(threads))
    features, prompt, end = (np.load(sample)[name] for name in ("features", "prompt", "end"))

    for _ in sys.stdin:
        start = time.perf_counter()
        step = listen(features)
        encoded = time.perf_counter()

        text = [int(step(prompt)[0, -1].argmax())]
        while text[-1] != end and len(text) < MAX_TOKENS:
            text.append(int(step(np.array([text[-1:]], np.int32))[0, -1].argmax()))
        times = {"ms": 1e3 * (time.perf_counter() - start), "encoder_ms": 1e3 * (encoded - start)}
        print(json.dumps(times | {"tokens": text}), file=answers, flush=True)


if __name__ == "__main__":
    main()
