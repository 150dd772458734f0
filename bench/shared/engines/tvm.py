"""A library that metaschedule.py built, in TVM's virtual machine."""

import os

import tvm
from tvm import relax

from bench.shared.engines import Loaded, Setup
from library import Array


def load(setup: Setup) -> Loaded:
    os.environ["TVM_NUM_THREADS"] = str(setup.threads)
    machine = relax.VirtualMachine(tvm.runtime.load_module(str(setup.file)), tvm.cpu())
    machine.set_input("main", *map(tvm.runtime.tensor, setup.inputs.values()))

    def read() -> list[Array]:
        outputs = machine.get_outputs("main")
        return [output.numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]

    return Loaded(lambda: machine.invoke_stateful("main"), read, tvm.__version__)
