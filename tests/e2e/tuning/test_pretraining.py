"""Pretraining helps on tasks that it never saw, and the trees that ship fit today's features."""

import json
import lzma
import shlex

import numpy as np

from programs import ROOT, Programs

# One task in this many is held out at a time.
FOLDS = 4


def corpus_lines():
    paths = sorted(ROOT.glob("costmodel/corpus/*.jsonl.xz"))
    return [line for path in paths for line in lzma.decompress(path.read_bytes()).decode().splitlines()]


def split_by_task(lines, fold):
    """Training and held-out lines. A task has a line for each device, and all of them go to the same side."""
    tasks = [json.loads(line)["task"] for line in lines]
    held_out = set(sorted(set(tasks))[fold::FOLDS])
    pairs = list(zip(lines, tasks, strict=True))
    return (
        [line for line, task in pairs if task not in held_out],
        [line for line, task in pairs if task in held_out],
    )


def link_with_trees(cli, table):
    """Returns a tuned-pretrain that has these trees in place of costmodel/pretrained.txt.

    The trees are compiled into the programs. So this repeats the build's link command with one more object,
    whose table the linker takes before it looks in the cost model's archive.
    """
    cli.call(ROOT / "scripts/embed", "pretrained_files", "trees.c", table)
    glib = shlex.split(cli.call("pkg-config", "--cflags", "glib-2.0").stdout)
    cli.call("cc", "-c", f"-I{ROOT / 'src'}", *glib, "trees.c")

    build = Programs(cli.build, cli.build)
    link = shlex.split(build.call("ninja", "-t", "commands", "-s", "tuned-pretrain").stdout)
    output = link.index("-o") + 1
    link[output : output + 1] = [cli.folder / "retrained", cli.folder / "trees.o"]
    build.call(*link)
    return cli.folder / "retrained"


def predict(cli, program, lines):
    """For each line, an array with a row for each trial: the logarithms of its latency, of the analytical
    estimate, and of the estimate as the trees correct it."""
    (cli.folder / "scored.jsonl").write_text("\n".join(lines))
    cli.call(program, "predict", "scored.jsonl", "predictions.txt")
    rows = np.loadtxt(cli.folder / "predictions.txt")
    return [np.log(rows[rows[:, 0] == line, 1:]) for line in np.unique(rows[:, 0])]


def mean_errors(tasks):
    """Of the estimate and of the trees. A factor common to a task's trials changes no order, so it does not
    count as an error."""
    residuals = [task[:, :1] - task[:, 1:] for task in tasks]
    return np.mean([np.abs(own - np.median(own, axis=0)).mean(axis=0) for own in residuals], axis=0)


def misordered_shares(tasks):
    """Of the estimate and of the trees: the share of a task's pairs of trials that each puts in the wrong
    order, averaged over the tasks. A tie counts half."""
    shares = []
    for task in tasks:
        signs = np.sign(task[:, None] - task[None, :])
        first_is_slower = signs[signs[:, :, 0] > 0]
        shares.append((1 - first_is_slower[:, 1:].mean(axis=0)) / 2)
    return np.mean(shares, axis=0)


def predict_held_out(cli, fold):
    """Trains trees without this fold's tasks, and returns what `predict` gives for these tasks."""
    training, held_out = split_by_task(corpus_lines(), fold)
    (cli.folder / "training.jsonl").write_text("\n".join(training))
    cli.call(cli.build / "tuned-pretrain", "train", "training.jsonl", "trees.txt")
    tasks = predict(cli, link_with_trees(cli, "trees.txt"), held_out)

    # The shipped trees were trained on these tasks too. Equal predictions would mean that they were scored.
    [shipped] = predict(cli, cli.build / "tuned-pretrain", held_out[:1])
    assert not np.array_equal(shipped, tasks[0])
    return tasks


def test_trees_rank_held_out_tasks_better_than_the_estimate(cli):
    """Cross-validation: each task is scored by trees that were trained without it.

    The trees misorder 0.92 times as many pairs as the estimate, and have 0.90 times its error. The standard
    error of the first ratio is about 0.012, so trees that had learned nothing general would not reach 0.95.
    """
    tasks = [task for fold in range(FOLDS) for task in predict_held_out(cli, fold)]
    for estimate, trees in misordered_shares(tasks), mean_errors(tasks):
        assert trees < 0.95 * estimate


def test_the_shipped_trees_still_fit_their_own_corpus(cli):
    """This says nothing about new tasks. It fails when the estimate or the features have changed since the
    trees were trained: run scripts/pretrain then."""
    estimate, trees = mean_errors(predict(cli, cli.build / "tuned-pretrain", corpus_lines()[::8]))
    assert trees < 0.9 * estimate
