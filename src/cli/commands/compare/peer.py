"""The ONNX Runtime side of `tuned compare`. Arguments: a folder, a model, threads, the inputs' names.

It reads input N from the folder's inputN.npy, writes outputN.npy, and prints its version. Then it reads
durations in milliseconds, a line each, and answers each with the median time of as many runs as that takes.
"""

import statistics
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime

REST_SECONDS = 0.1  # its threads spin after a run, and must not do so during ours

folder, model, threads, *names = sys.argv[1:]
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(threads)
options.log_severity_level = 3
session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

# Through a binding, so that Python adds as little as it can.
binding = session.io_binding()
inputs = [np.load(Path(folder, f"input{number}.npy")) for number in range(len(names))]
for name, array in zip(names, inputs, strict=True):
    binding.bind_cpu_input(name, array)
for output in session.get_outputs():
    binding.bind_output(output.name)

session.run_with_iobinding(binding)
for number, array in enumerate(binding.copy_outputs_to_cpu()):
    np.save(Path(folder, f"output{number}.npy"), array)
print(onnxruntime.__version__, flush=True)

for line in sys.stdin:
    times: list[float] = []
    end = time.perf_counter() + float(line) / 1000
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        session.run_with_iobinding(binding)
        times.append(time.perf_counter() - start)
    time.sleep(REST_SECONDS)
    print(1000 * statistics.median(times), flush=True)
