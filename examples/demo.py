"""Tunes a small network, compiles it, checks it against NumPy and prints the speed-up. See scripts/demo."""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np

from library import Session
from network import TOLERANCE, Network, classifier, relative_error
from timing import ratios, time_interleaved, with_spread

BUILD = Path(__file__).resolve().parent.parent / "build"


def call(program: str, *arguments: str) -> None:
    print(f"\n$ {shlex.join([program, *arguments])}", flush=True)
    if status := subprocess.run([BUILD / program, *arguments], check=False).returncode:
        sys.exit(status)


def compare(net: Network) -> None:
    inputs, expected = list(net.inputs.values()), net.outputs["logits"]
    outputs = [expected.astype(np.float32)]
    with (
        Session(Path("untuned.so"), 0, inputs, outputs) as untuned,
        Session(Path("tuned.so"), 0, inputs, outputs) as tuned,
    ):
        times, _ = time_interleaved({"untuned": untuned.run, "tuned": tuned.run}, rounds=15, seconds=0.1)
    print()
    for name, session in ("untuned", untuned), ("tuned", tuned):
        error = relative_error(session.outputs[0], expected)
        if error > TOLERANCE:
            sys.exit(f"error: {name}.so differs from NumPy by {error:.1e} of the largest output")
        latency = statistics.median(times[name])
        print(f"{name:8} {latency:.3f} ms; agrees with NumPy within {error:.1e} of the largest output")
    print(f"speed-up over the default schedules: {with_spread(ratios(times['untuned'], times['tuned']))}")


def main() -> None:
    folder = BUILD / "demo"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    os.chdir(folder)
    print(f"Working in {folder}")
    net = classifier(image_size=128, channels=48)
    net.save(Path("network.onnx"))
    call("apply-best", "network.onnx", "-o", "untuned.so")
    call("tuned", "network.onnx", "--trials", "300", "--time-limit", "45s")
    call("apply-best", "network.onnx", "-o", "tuned.so")
    compare(net)


if __name__ == "__main__":
    main()
