"""A library that apply-best wrote."""

from bench.shared.engines import Loaded, Setup
from library import Session


def load(setup: Setup) -> Loaded:
    session = Session(setup.file, setup.threads, setup.inputs.values(), setup.outputs.values())
    return Loaded(session.run, lambda: session.outputs)
