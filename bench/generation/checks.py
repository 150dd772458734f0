"""Checks what a decoder's library computes, and prints a line for each finding.

text        in f32, greedy text equals ONNX Runtime's, from the GenAI builder's file and from PyTorch's
peers       each peer's 4-bit logits are near ONNX Runtime's, and about as near to the float model's
logits      so are ours, with either cache
perplexity  on the same 4-bit file, ours is within 1% of ONNX Runtime's
quantiser   after `tuned quantize`, perplexity is no worse than after ONNX Runtime's quantiser
truncation  truncating the state and going on equals a fresh run
sessions    several sessions have their own states, and one copy of the weights

The status is 1 if a check fails.
"""

import argparse
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.generation import libraries
from bench.generation.engines import Decoder, load_decoder
from bench.generation.logits import distance, surprises
from bench.generation.models import BLOCK, NAMES, Model, once, weight_bytes
from bench.generation.tables import MAX_DISTANCE
from bench.shared.memory import status
from bench.shared.programs import BUILD, BenchError, call
from library import Array

Findings = Iterator[tuple[bool, str]]  # whether it passes, and what was found

QUESTION = "<|im_start|>user\nWhy is the sky blue?<|im_end|>\n<|im_start|>assistant\n"
PROMPT_TOKENS, LENGTH = 48, 64  # logits are compared for a prompt, and for the steps up to this length
WINDOW = 512  # the text is scored in pieces of this many tokens, each from an empty cache
MAX_DISTANCE_RATIO = 1.1
MAX_PERPLEXITY_CHANGE = 0.01
SESSIONS = 4
MAX_SESSION_SHARE = 0.25  # of the weights, for a further session's memory besides its cache


@dataclass
class Subject:
    model: Model
    arguments: argparse.Namespace

    def tokens(self) -> Array:
        tokens: Array = np.load(self.model.tokens())
        return tokens

    def peer(self, engine: str, file: Path) -> Decoder:
        return load_decoder(engine, file, self.arguments.threads, WINDOW)

    def ours(self, file: Path, is_half: bool = False) -> Decoder:
        """It gives the logits of every position."""
        name = f"{self.model.name} {file.parent.name}{' f16' * is_half}"
        options = [*libraries.decoder_options(self.model, file), *libraries.HALF_CACHE * is_half]
        job = libraries.new_job(name, file, options, self.arguments.threads, self.arguments)
        return self.peer("ours", libraries.build(job, libraries.find_records(job, [], self.arguments)))


def greedy(decoder: Decoder, prompt: Array, count: int) -> list[int]:
    answer: list[int] = []
    while len(answer) < count:
        answer.append(int(decoder.feed(np.array(answer[-1:]) if answer else prompt)[-1].argmax()))
    return answer


def prompt_and_steps(decoder: Decoder, tokens: Array) -> Array:
    """The last logits of a prompt, and those of each step after it."""
    pieces = np.split(tokens[:LENGTH], range(PROMPT_TOKENS, LENGTH))
    return np.array([decoder.feed(piece)[-1].copy() for piece in pieces])


def perplexity(decoder: Decoder, subject: Subject) -> float:
    tokens, scores = subject.tokens(), []
    for start in range(0, min(subject.arguments.windows * WINDOW, len(tokens) - WINDOW), WINDOW):
        decoder.truncate(0)
        window = tokens[start : start + WINDOW + 1]
        scores.append(surprises(decoder.feed(window[:-1]), window[1:]))
    return float(np.exp(np.mean(scores)))


def compare(name: str, logits: Array, of_ort: Array, exact: Array) -> tuple[bool, str]:
    between, error, ort_error = distance(logits, of_ort), distance(logits, exact), distance(of_ort, exact)
    return (
        between < MAX_DISTANCE and error <= MAX_DISTANCE_RATIO * ort_error,
        f"{name} is {between:.4f} from ONNX Runtime, and {error:.4f} from the float model, "
        f"from which ONNX Runtime is {ort_error:.4f}",
    )


def check_text(subject: Subject) -> Findings:
    tokeniser = subject.model.tokeniser()
    prompt = np.array(tokeniser.encode(QUESTION).ids)
    for file in subject.model.genai_f32(), subject.model.torch_f32():
        ours, theirs = (
            greedy(each, prompt, LENGTH) for each in (subject.ours(file), subject.peer("ort", file))
        )
        other = "" if ours == theirs else f", and ONNX Runtime has {tokeniser.decode(theirs)!r}"
        yield ours == theirs, f"{file.parent.name}: {tokeniser.decode(ours)!r}{other}"


def check_peers(subject: Subject) -> Findings:
    model = subject.model
    exact = model.float_logits(LENGTH)[PROMPT_TOKENS - 1 :]
    files = {"llama_flash": model.gguf(), "llama_plain": model.gguf(), "openvino": model.openvino()}
    theirs = prompt_and_steps(subject.peer("ort", model.genai_int4_last()), subject.tokens())
    for engine, file in files.items():
        yield compare(engine, prompt_and_steps(subject.peer(engine, file), subject.tokens()), theirs, exact)


def check_logits(subject: Subject) -> Findings:
    file, exact = subject.model.genai_int4(), subject.model.float_logits(LENGTH)[PROMPT_TOKENS - 1 :]
    theirs = prompt_and_steps(subject.peer("ort", file), subject.tokens())
    for cache in "f32", "f16":
        ours = prompt_and_steps(subject.ours(file, cache == "f16"), subject.tokens())
        yield compare(f"ours with an {cache} cache", ours, theirs, exact)


def check_perplexity(subject: Subject) -> Findings:
    file = subject.model.genai_int4()
    theirs = perplexity(subject.peer("ort", file), subject)
    for cache in "f32", "f16":
        ours = perplexity(subject.ours(file, cache == "f16"), subject)
        is_near = abs(ours / theirs - 1) <= MAX_PERPLEXITY_CHANGE
        yield is_near, f"{ours:.3f} with an {cache} cache, and {theirs:.3f} in ONNX Runtime"


def check_quantiser(subject: Subject) -> Findings:
    """ONNX Runtime runs all the files, so that only their weights differ."""
    source, options = subject.model.genai_f32(), ["--bits=4", f"--block-size={BLOCK}", "--activations=int8"]

    def quantise(folder: Path) -> None:
        folder.mkdir()
        shutil.copy(source.with_name("genai_config.json"), folder)
        call(BUILD / "tuned", "quantize", source, folder / "model.onnx", *options)

    shutil.rmtree(subject.model.folder / "tuned-int4", ignore_errors=True)
    files = (
        once(subject.model.folder / "tuned-int4", quantise) / "model.onnx",
        subject.model.genai_int4(),
        source,
    )
    ours, theirs, exact = (perplexity(subject.peer("ort", file), subject) for file in files)
    sizes = [f"{weight_bytes(file) / 1e6:.0f} MB" for file in files]
    yield (
        ours <= theirs,
        f"{ours:.3f} after ours ({sizes[0]}), {theirs:.3f} after ONNX Runtime's ({sizes[1]}), "
        f"and {exact:.3f} in f32",
    )


def check_truncation(subject: Subject) -> Findings:
    tokens = subject.tokens()
    for cache in "f32", "f16":
        decoder = subject.ours(subject.model.genai_int4(), cache == "f16")
        fresh = prompt_and_steps(decoder, tokens)[1:]

        decoder.truncate(0)
        decoder.feed(tokens[:PROMPT_TOKENS])
        decoder.feed(tokens[-WINDOW // 2 :])  # another text, long enough to make the cache grow
        decoder.truncate(PROMPT_TOKENS)
        again = np.array([decoder.feed(token)[-1].copy() for token in tokens[PROMPT_TOKENS:LENGTH, None]])
        yield np.array_equal(again, fresh), f"an {cache} cache differs by {abs(again - fresh).max():g}"


def check_sessions(subject: Subject) -> Findings:
    file, texts = subject.model.genai_int4(), subject.tokens()[: SESSIONS * LENGTH].reshape(SESSIONS, LENGTH)
    decoders, resident = [], []
    for text in texts:
        decoders.append(subject.ours(file))
        for token in text[:-1, None]:  # one by one, since a prompt's logits would take much memory
            decoders[-1].feed(token)
        resident.append(1024 * status(os.getpid())["VmRSS"])

    added = (resident[-1] - resident[0]) / (SESSIONS - 1) - 4 * subject.model.cache_elements(LENGTH)
    weights = weight_bytes(file)
    yield (
        added < MAX_SESSION_SHARE * weights,
        f"a further one takes {added / 1e6:.1f} MB besides its cache, for {weights / 1e6:.0f} MB of weights",
    )

    first = decoders[0].feed(texts[0, -1:]).copy()
    decoders[1].truncate(0)
    alone = [decoders[1].feed(token) for token in texts[0, :, None]][-1]
    yield (
        np.array_equal(first, alone),
        f"after the others ran, the first is off by {abs(first - alone).max():g}",
    )


CHECKS: dict[str, Callable[[Subject], Findings]] = {
    "text": check_text,
    "peers": check_peers,
    "logits": check_logits,
    "perplexity": check_perplexity,
    "quantiser": check_quantiser,
    "truncation": check_truncation,
    "sessions": check_sessions,
}


def main() -> int:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        "bench/run generation_checks", description=__doc__, formatter_class=layout
    )
    add = parser.add_argument
    add("--checks", nargs="+", choices=CHECKS, default=list(CHECKS), help="(all)")
    add("--model", choices=NAMES, default=NAMES[0], help="(%(default)s)")
    add("--threads", type=int, default=2, help="(%(default)s)")
    add("--windows", type=int, default=16, help=f"of {WINDOW} tokens, for perplexity (%(default)s)")
    libraries.add_build_options(parser)
    arguments = parser.parse_args()
    if min(arguments.threads, arguments.windows) < 1:
        parser.error("--threads and --windows start at 1")

    subject, has_failed = Subject(Model(arguments.model, arguments.folder), arguments), False
    for name in arguments.checks:
        try:
            findings = list(CHECKS[name](subject))
        except BenchError as error:
            findings = [(False, str(error))]
        for passes, text in findings:
            print(f"{'ok' if passes else 'FAILED'}: {name}: {text}", flush=True)
            has_failed |= not passes
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
