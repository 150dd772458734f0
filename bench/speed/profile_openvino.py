"""Prints OpenVINO's time for each of its nodes as JSON. The arguments are FILE THREADS SAMPLE."""

import json
import sys
from pathlib import Path

from bench.shared.engines import Setup
from bench.shared.engines.openvino import bind, compile_model
from bench.shared.sample import load_sample
from timing import take_turn

PROFILE_SECONDS = 1.0


def main() -> None:
    setup = Setup(Path(sys.argv[1]), int(sys.argv[2]), *load_sample(Path(sys.argv[3])))
    model = compile_model(setup, is_profiled=True)
    request = bind(model, setup)
    take_turn(request.infer, PROFILE_SECONDS)
    origins = {
        node.get_friendly_name(): node.get_rt_info()["originalLayersNames"].astype(str).split(",")
        for node in model.get_runtime_model().get_ordered_ops()
    }
    nodes = [
        {"names": [node.node_name, *origins.get(node.node_name, [])], "ms": 1e3 * seconds}
        for node in request.profiling_info
        if (seconds := node.real_time.total_seconds())
    ]
    print(json.dumps(nodes))


if __name__ == "__main__":
    main()
