"""The multiply-add loop of peak.c, on all the threads at once."""

from bench.shared.engines import Loaded, Setup
from bench.shared.probes import load_probe, on_threads


def load(setup: Setup) -> Loaded:
    return Loaded(on_threads([load_probe(setup.file)] * setup.threads), list)
