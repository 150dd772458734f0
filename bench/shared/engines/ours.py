"""A library that apply-best wrote."""

from functools import partial
from pathlib import Path

import tensor_tuned
from bench.shared.engines import Infer, Loaded, Setup
from library import Session


def load(setup: Setup) -> Loaded:
    session = Session(setup.file, setup.threads, setup.inputs.values(), setup.outputs.values())
    return Loaded(session.run, lambda: session.outputs)


def load_open(file: Path, threads: int) -> Infer:
    return partial(tensor_tuned.Session(file, threads).run, None)
