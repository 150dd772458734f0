"""Checks the search itself. Each table says whether the cost model was pretrained on the network's layers.

Finished jobs are kept, so the same command goes on after an interruption.
"""

import argparse
import sys
from pathlib import Path

from bench.search import ablation, beside_tvm, convergence, estimate, large_database, ranking
from bench.search.study import Study
from bench.shared import catalog, corpus
from bench.shared.programs import ROOT, BenchError
from bench.shared.results import publish

# Each has a `run`, and its docstring says what it measures.
STUDIES = {
    "convergence": convergence,
    "estimate": estimate,
    "ablation": ablation,
    "ranking": ranking,
    "database": large_database,
    "tvm": beside_tvm,
}


def run_study(text: str, arguments: argparse.Namespace) -> None:
    models = arguments.folder / "models"
    benchmark = catalog.find(text, 1, {}, models)
    seen = corpus.verdict(corpus.overlap(benchmark, models))
    tables = STUDIES[arguments.study].run(Study(benchmark, arguments))

    name = f"{arguments.study} {benchmark.name} threads {arguments.threads}.md".replace(" ", "-")
    publish(f"### {benchmark.name} (seen in pretraining: {seen})\n\n{tables}\n", arguments.folder, name)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run tuning", description=__doc__)
    add = parser.add_argument
    add("study", choices=STUDIES, help="; ".join(f"{name}: {m.__doc__}" for name, m in STUDIES.items()))
    add("benchmarks", nargs="+", metavar="MODEL", help="as for bench/run")
    add("--trials", type=int, default=1000, help="of a short job (%(default)s)")
    add("--reference-trials", type=int, default=20000, help="of a long one (%(default)s)")
    add("--tvm-seconds", type=int, default=1200, help="of TVM's search (%(default)s)")
    add("--seeds", type=int, default=3, help="short jobs of each kind (%(default)s)")
    add("--selections", type=int, default=7, help="whole-model selections, for `estimate` (%(default)s)")
    add("--threads", type=int, default=1, help="(%(default)s)")
    add("--rounds", type=int, default=101, help="of each comparison (%(default)s)")
    add("--folder", type=Path, default=ROOT / "build-bench", help="for models and results (build-bench)")
    arguments = parser.parse_args()
    if arguments.selections < 2:
        parser.error("a spread needs at least two selections")
    arguments.folder = arguments.folder.resolve()
    try:
        for text in arguments.benchmarks:
            run_study(text, arguments)
    except BenchError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
