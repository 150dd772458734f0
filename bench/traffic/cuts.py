"""Checks a model that amplifies rounding, so that two right engines differ at its end.

A second library is cut where that happens. It gives the tensor before that place, and takes ONNX Runtime's
value of the tensor after it. Both parts then have the usual tolerance.
"""

import onnx
import onnxruntime

import tensor_tuned
from bench.shared.job import Job
from bench.shared.sample import Tensors
from bench.traffic.errors import ELEMENTS


def errors_when_cut(job: Job, cut: tuple[str, str], feeds: list[Tensors], *options: object) -> list[float]:
    before, after = cut
    model = onnx.load(job.model)
    outputs = [*(output.name for output in model.graph.output), before]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, cut))
    reference = onnxruntime.InferenceSession(model.SerializeToString())

    job.apply("cut.so", "--input", after, *(f"--output={name}" for name in outputs), *options)
    session = tensor_tuned.Session(job.folder / "cut.so")
    errors = []
    for feed in feeds:
        *expected, given = reference.run([*outputs, after], feed)
        errors.append(ELEMENTS.error(session.run(outputs, feed | {after: given}), expected))
    return errors
