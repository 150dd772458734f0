"""The pretrained trees fit today's features."""

import lzma

import numpy as np

from programs import HERE

CORPUS = HERE.parent.parent / "costmodel/corpus"


def corpus_lines():
    return [
        line
        for path in sorted(CORPUS.glob("*.jsonl.xz"))
        for line in lzma.decompress(path.read_bytes()).decode().splitlines()
    ]


def test_the_trees_improve_on_the_estimate(cli):
    """If this fails after a change to the estimate or the features, run scripts/pretrain."""
    (cli.folder / "some.jsonl").write_text("\n".join(corpus_lines()[::8]))
    cli.call(str(cli.build / "tuned-pretrain"), "predict", "some.jsonl", "out.txt")
    rows = np.loadtxt(cli.folder / "out.txt")
    errors = []
    for task in np.unique(rows[:, 0]):
        own = np.log(rows[rows[:, 0] == task, 1:])
        surprises = own[:, :1] - own[:, 1:]
        errors.append(np.abs(surprises - np.median(surprises, axis=0)).mean(axis=0))
    estimate, pretrained = np.mean(errors, axis=0)
    assert pretrained < 0.9 * estimate
