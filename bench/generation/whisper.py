"""Has Whisper-tiny transcribe a spoken sample, with our libraries and with ONNX Runtime, in turns.

Both get the f32 files of ONNX Runtime GenAI's builder, which have its fused attention. A time runs from the
spectrogram to the last token: the encoder, the audio's keys and values, and greedy decoding with a cache.
Each job's folder gets whisper.json. The status is 1 if a step failed or the texts differ.
"""

import argparse
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

import numpy as np
import scipy.io.wavfile
import scipy.signal
import tokenizers

from bench.generation import libraries
from bench.generation.models import download, once, run_genai_builder
from bench.shared.comparison import PausedProcess
from bench.shared.job import job_folder
from bench.shared.markdown_table import Columns, table
from bench.shared.programs import BenchError, call, python_module
from bench.shared.results import Record, load_all, publish, store
from timing import PAUSE_SECONDS, interleaved_order, ratios

MODEL = "openai/whisper-tiny"
RESULT_NAME = "whisper.json"
SPEECH = (
    "The train to the coast leaves at seven in the morning, and it stops in every small town along the "
    "river. If the weather is good, we will walk from the station to the beach and have lunch there. "
    "Please remember to bring a warm coat, because the wind is often cold in the evening."
)
PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
STATES = [f"--state=past_{part}_self_*=present_{part}_self_*" for part in ("key", "value")]
TYPICAL = ["--typical=sequence_length=1,past_sequence_length=32"]


def tokeniser() -> tokenizers.Tokenizer:
    return tokenizers.Tokenizer.from_file(str(download(MODEL) / "tokenizer.json"))


def make_sample(path: Path) -> None:
    import transformers  # it takes seconds, and only the first run needs it

    sound = path.with_name("speech.wav")
    call("espeak-ng", "-v", "en-us", "-s", 150, "-w", sound, SPEECH)
    rate, samples = scipy.io.wavfile.read(sound)
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(download(MODEL))
    samples = scipy.signal.resample_poly(samples / 2**15, extractor.sampling_rate, rate)
    features = extractor(samples, sampling_rate=extractor.sampling_rate, return_tensors="np").input_features

    *prompt, end = map(tokeniser().token_to_id, [*PROMPT, "<|endoftext|>"])
    np.savez(path, features=np.ascontiguousarray(features), prompt=np.array([prompt], np.int32), end=end)


def make_files(engine: str, threads: int, arguments: argparse.Namespace) -> list[Path]:
    folder = arguments.folder / "whisper/genai-f32"
    once(folder, lambda path: run_genai_builder(download(MODEL), "fp32", path))

    files = []
    for part, states, typical in ("encoder", [], []), ("decoder", STATES, TYPICAL):
        file = folder / f"{part}.onnx"
        if engine == "ours":
            job = libraries.new_job(
                f"whisper {part}", file, ["--dim=batch_size=1", *states], threads, arguments
            )
            file = libraries.build(job, libraries.find_records(job, typical, arguments))
        files.append(file)
    return files


def run_job(threads: int, arguments: argparse.Namespace) -> Record:
    folder = job_folder(arguments.folder, "whisper", arguments.target, threads)
    folder.mkdir(parents=True, exist_ok=True)
    sample = once(arguments.folder / "whisper/sample.npz", make_sample)

    processes, turns = {}, dict[str, list[Record]]()
    with ExitStack() as stack:
        for engine in arguments.engines:
            words = [engine, *make_files(engine, threads, arguments), threads, sample]
            command = [*python_module("bench.generation.whisper_process"), *map(str, words)]
            process = PausedProcess(command, folder / f"{engine}.log", PAUSE_SECONDS)
            processes[engine] = stack.enter_context(closing(process))
            process.ask("warm up")
        for engine in interleaved_order(arguments.engines, arguments.rounds):
            turns.setdefault(engine, []).append(processes[engine].ask("time"))

    result = {"threads": threads, "turns": turns}
    store(folder / RESULT_NAME, result)
    return result


def render(results: list[Record]) -> str:
    def times(row: Record, engine: str, key: str = "ms") -> list[float]:
        return [turn[key] for turn in row["turns"].get(engine, row["turns"][row["engine"]])]

    columns: Columns = {
        "threads": lambda row: row["threads"],
        "engine": lambda row: row["engine"],
        "ms": lambda row: f"{median(times(row, row['engine'])):.0f}",
        "encoder ms": lambda row: f"{median(times(row, row['engine'], 'encoder_ms')):.0f}",
        "speed": lambda row: f"{median(ratios(times(row, 'ort'), times(row, row['engine']))):.2f}",
        "tokens": lambda row: len(row["turns"][row["engine"]][0]["tokens"]),
    }
    rows = [result | {"engine": engine} for result in results for engine in result["turns"]]
    texts = [f"> {tokeniser().decode(list(tokens)).strip()}" for tokens in transcripts(results)]
    return "\n\n".join(
        [table(columns, rows), "The same text from all:" if len(texts) == 1 else "DIFFERENT:", *texts]
    )


def transcripts(results: list[Record]) -> set[tuple[int, ...]]:
    return {
        tuple(turn["tokens"]) for result in results for turns in result["turns"].values() for turn in turns
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run whisper", description=__doc__)
    add = parser.add_argument
    add("--engines", nargs="+", choices=["ours", "ort"], default=["ours", "ort"], help="(both)")
    add("--threads", nargs="+", type=int, default=[1, 2], help="(1 2)")
    add("--rounds", type=int, default=7, help="(%(default)s)")
    libraries.add_build_options(parser)
    add("--tables", action="store_true", help="only write the table of all stored results")
    arguments = parser.parse_args()
    if min(arguments.rounds, *arguments.threads) < 1:
        parser.error("--threads and --rounds start at 1")

    try:
        if arguments.tables:
            results = load_all(arguments.folder, RESULT_NAME)
        else:
            results = [run_job(threads, arguments) for threads in arguments.threads]
    except BenchError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1

    if results:
        publish(render(results), arguments.folder, "whisper.md")
    return int(len(transcripts(results)) > 1)


if __name__ == "__main__":
    sys.exit(main())
