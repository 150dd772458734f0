"""Times real programs on ONNX Runtime, with our provider, and with our session in the place of its own.

ocr         RapidOCR, with its own models, reads a rendered page
embeddings  Sentence Transformers embeds sentences with all-MiniLM-L6-v2: one at a time, and in batches

Nothing else in them changes. The status is 1 if a result differs.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from bench.shared.overlay import overlay_python
from bench.shared.programs import ROOT

PACKAGES = [
    "rapidocr==3.10.0",
    "opencv-python-headless==5.1.0.95",
    "sentence-transformers==5.1.2",
    "optimum-onnx==0.1.0",
    "transformers==4.57.6",
]


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="bench/run clients", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--only", choices=["ocr", "embeddings"])
    add("--trials", type=int, default=0, help="tune each model first (no)")
    add("--rounds", type=int, default=11, help="of each comparison (%(default)s)")
    add("--folder", type=Path, default=ROOT / "build-bench", help="for packages and results (build-bench)")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    python = overlay_python(folder / "clients", PACKAGES)
    words = [folder, arguments.only or "", arguments.trials, arguments.rounds]
    return subprocess.call([python, "-P", "-m", "bench.drop_in.client_race", *map(str, words)])


if __name__ == "__main__":
    sys.exit(main())
