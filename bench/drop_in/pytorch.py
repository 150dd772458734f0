"""Races our torch.compile backend against eager PyTorch and Inductor, in one process and interleaved.

All run under inference_mode, and Inductor with freezing. The status is 1 if our outputs differ from eager's.
"""

import argparse
import copy
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from bench.shared import export
from bench.shared.markdown_table import Columns, table
from bench.shared.programs import BUILD, ROOT
from bench.shared.results import Record, publish
from network import TOLERANCE, relative_error
from tensor_tuned.torch_backend import backend
from timing import ratios, time_interleaved, with_spread

TURN_SECONDS = 0.3
TOKENS, PADDING_TOKENS = 128, 8

Case = tuple[torch.nn.Module, dict[str, torch.Tensor]]


def resnet50() -> Case:
    return export.build("resnet50", seed=1), {"x": export.images("resnet50", 1)}


def minilm() -> Case:
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()
    ids = torch.randint(model.config.vocab_size, (1, TOKENS), generator=torch.Generator().manual_seed(1))
    mask = torch.ones_like(ids)
    mask[:, -PADDING_TOKENS:] = 0
    return model, {"input_ids": ids, "attention_mask": mask}


MODELS: dict[str, Callable[[], Case]] = {"resnet50": resnet50, "minilm": minilm}
COLUMNS: Columns = {
    "model": lambda row: row["model"],
    "threads": lambda row: row["threads"],
    "eager, ms": lambda row: with_spread(row["times"]["eager"], ".3g"),
    "Inductor, ms": lambda row: with_spread(row["times"]["inductor"], ".3g"),
    "tuned, ms": lambda row: with_spread(row["times"]["tuned"], ".3g"),
    "speed over eager": lambda row: with_spread(ratios(row["times"]["eager"], row["times"]["tuned"])),
    "over Inductor": lambda row: with_spread(ratios(row["times"]["inductor"], row["times"]["tuned"])),
    "Inductor's error": lambda row: f"{row['errors']['inductor']:.0e}",
    "our error": lambda row: f"{row['errors']['tuned']:.0e}",
}


def arrays_of(result: object) -> list[Any]:
    return [tensor.numpy() for tensor in torch.utils._pytree.tree_leaves(result)]


def measure(name: str, threads: int, options: Record, is_shared: bool, rounds: int) -> Record:
    torch.compiler.reset()
    torch.set_num_threads(threads)
    model, inputs = MODELS[name]()
    ours = copy.deepcopy(model).share_memory() if is_shared else model
    engines = {
        "eager": model,
        "inductor": torch.compile(model),
        "tuned": torch.compile(ours, backend=backend, options=options),
    }
    calls = {engine: partial(function, **inputs) for engine, function in engines.items()}

    with torch.inference_mode():
        outputs = {}
        for engine, call in calls.items():
            # As an option of torch.compile, freezing would come too late for Dynamo to see it.
            with torch._inductor.config.patch(freezing=engine == "inductor"):
                outputs[engine] = arrays_of(call())
        with torch.compiler.set_stance("fail_on_recompile"):
            times, _ = time_interleaved(calls, rounds, TURN_SECONDS)
    errors = {engine: max(map(relative_error, own, outputs["eager"])) for engine, own in outputs.items()}
    return {"model": name, "threads": threads, "times": times, "errors": errors}


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run pytorch", description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help=f"one of {', '.join(MODELS)} (all)")
    add("--threads", type=int, action="append", help="repeatable (1 and 2)")
    add("--trials", type=int, default=0, help="tune each model this far first (no tuning)")
    add("--db", type=Path, help="the records to use, and to add to (pytorch.db in the folder, with --trials)")
    add("--shared", action="store_true", help="put our weights in shared memory, where checks read them")
    add("--rounds", type=int, default=9, help="of each comparison (%(default)s)")
    add("--folder", type=Path, default=ROOT / "build-bench", help="for records and results (build-bench)")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.models if name not in MODELS]:
        parser.error(f"there is no model {unknown[0]}")

    os.environ.setdefault("TUNED_BIN", str(BUILD))
    arguments.folder.mkdir(parents=True, exist_ok=True)
    options = {"trials": arguments.trials, "db": arguments.folder / "pytorch.db"} if arguments.trials else {}
    options |= {"db": arguments.db} if arguments.db else {}
    rows = [
        measure(name, threads, options, arguments.shared, arguments.rounds)
        for name in arguments.models or MODELS
        for threads in arguments.threads or [1, 2]
    ]
    publish(table(COLUMNS, rows), arguments.folder, "pytorch.md")
    return int(not all(row["errors"]["tuned"] <= TOLERANCE for row in rows))


if __name__ == "__main__":
    sys.exit(main())
