"""OpenVINO in the precision that it chooses itself: bf16, where the processor has it."""

from bench.shared.engines import Loaded, Setup, openvino


def load(setup: Setup) -> Loaded:
    return openvino.load(setup, is_f32=False)
