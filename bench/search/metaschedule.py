"""Tunes an ONNX model with Apache TVM's MetaSchedule for some seconds, and builds FOLDER/tvm.so.

TVM gets channels-last convolutions, weights packed at compile time, and this processor's instructions.
It prints its trials and seconds as JSON. Importing the model and the final build are not counted.
"""

import argparse
import json
import os
import sys
import time
from importlib import import_module
from pathlib import Path

import onnx
import tvm
from tvm import relax
from tvm.ir.utils import derived_object
from tvm.relax.frontend.onnx import from_onnx
from tvm.s_tir import meta_schedule

# With the default of 64, the time would end before every task had been tried.
TRIALS_PER_ROUND = 32
OUT_OF_TIME = "the time is up"


def prepare(model: Path) -> tvm.IRModule:
    passes = [
        relax.transform.DecomposeOpsForInference(),
        relax.transform.ConvertLayout({"relax.nn.conv2d": ["NHWC", "HWIO"]}),
        relax.transform.CanonicalizeBindings(),
        relax.get_pipeline("zero"),
        relax.transform.AttachAttrLayoutFreeBuffers(),
    ]
    module = from_onnx(onnx.load(model))
    module["main"] = module["main"].with_attr("num_input", len(module["main"].params))
    return tvm.transform.Sequential(passes)(module)


def build_candidate(module: tvm.IRModule, target: tvm.target.Target, _parameters: object) -> object:
    """The default builder would import the intrinsics again for each round, and time out on two cores."""
    strip = tvm.s_tir.transform.RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)
    return tvm.driver.build(strip(module), target=target)


def search(module: tvm.IRModule, target: tvm.target.Target, folder: Path, seconds: float) -> dict[str, float]:
    """MetaSchedule has no limit on time, so a later round raises an error, once every task has results."""
    import_module("tvm.s_tir.tensor_intrin")  # half a minute, which is kept off the clock
    start, progress = time.monotonic(), {"trials": 0.0, "seconds": 0.0}
    served: set[int] = set()

    @derived_object
    class Clock(meta_schedule.measure_callback.PyMeasureCallback):  # type: ignore[misc]
        def apply(
            self,
            scheduler: meta_schedule.TaskScheduler,
            task: int,
            candidates: list[object],
            *_results: object,
        ) -> None:
            served.add(task)
            progress["trials"] += len(candidates)
            progress["seconds"] = time.monotonic() - start
            if progress["seconds"] >= seconds and len(served) == len(scheduler.tasks_):
                raise TimeoutError(OUT_OF_TIME)

    try:
        meta_schedule.relax_integration.tune_relax(
            module,
            {},
            target,
            str(folder),
            max_trials_global=10**6,
            num_trials_per_iter=TRIALS_PER_ROUND,
            builder=meta_schedule.builder.LocalBuilder(f_build=build_candidate),
            measure_callbacks=[*meta_schedule.MeasureCallback.create("default"), Clock()],
            seed=1,
        )
    except Exception as error:  # TVM changes its type
        if OUT_OF_TIME not in str(error):
            raise
    return progress


def build(module: tvm.IRModule, target: tvm.target.Target, folder: Path) -> None:
    passes = [
        relax.transform.MetaScheduleApplyDatabase(str(folder), enable_warning=True),
        relax.transform.SplitLayoutRewritePreproc(),
        relax.transform.FoldConstant(),
    ]
    tvm.compile(tvm.transform.Sequential(passes)(module), target).export_library(str(folder / "tvm.so"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    arguments = parser.parse_args()
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(sys.stderr.fileno(), 1)  # TVM prints its progress
    os.environ["TVM_NUM_THREADS"] = str(arguments.threads)
    processor = tvm.target.codegen.llvm_get_system_cpu()
    with tvm.target.Target({"kind": "llvm", "mcpu": processor, "num-cores": arguments.threads}) as target:
        module = prepare(arguments.model)
        progress = search(module, target, arguments.folder, arguments.seconds)
        build(module, target, arguments.folder)
    print(json.dumps(progress | {"version": tvm.__version__}), file=answer, flush=True)


if __name__ == "__main__":
    main()
