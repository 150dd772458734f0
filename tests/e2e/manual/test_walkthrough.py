"""Compares the listings of docs/walkthrough.md with its commands' output, and tests `tuned tasks --as`."""

import json
import os
import re
import shutil
from collections import Counter

from programs import EXAMPLES

PAGE = (EXAMPLES.parent / "docs/walkthrough.md").read_text()
AVX2 = ("--target", "llvm-avx2")


def assert_occurs(excerpt, output):
    """The parts between the excerpt's `...` occur in the output, in their order."""
    rest = output
    for part in map(str.strip, excerpt.split("...")):
        assert part in rest, f"the page shows\n{part}\nbut the command prints\n{output}"
        rest = rest.partition(part)[2] if part else rest


def vector_instructions(assembly):
    """Counts them by name. Moves, and the digits in vfmadd231ps, depend on register allocation."""
    names = re.findall(r"^\s*(v\w+)\s.*%ymm", assembly, re.MULTILINE)
    return Counter(re.sub(r"\d", "", name) for name in names if not name.startswith("vmov"))


def assert_is_a_loop(excerpt, assembly):
    """Some innermost loop has exactly the excerpt's vector instructions."""
    innermost = r"^(\.LBB\w+):\n((?:\t.*\n)*?)\tj\w+\t\1$"
    loops = [vector_instructions(body) for _, body in re.findall(innermost, assembly, re.MULTILINE)]
    assert vector_instructions(excerpt)
    assert vector_instructions(excerpt) in loops, assembly


def test_each_excerpt_is_in_the_output_of_its_command(cli):
    shutil.copytree(EXAMPLES, cli.folder / "examples")
    environment = os.environ | {"PATH": f"{cli.build}:{os.environ['PATH']}"}
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    assert {language for language, _ in blocks} == {"sh", "text", "asm"}

    output = ""
    for language, block in blocks:
        if language == "sh":
            script = re.sub(r"--trials \d+", "--trials 4", block)
            output = cli.call("sh", "-ec", script, env=environment).stdout
        elif language == "text":
            assert_occurs(block, output)
        else:
            assert_is_a_loop(block, output)


def test_the_source_folders_exist():
    folders = re.findall(r"`((?:src|tuner)/[\w/]+)`", PAGE)
    assert folders
    assert [folder for folder in folders if not (EXAMPLES.parent / folder).is_dir()] == []


def show(cli, model, form, *options):
    return cli.call("tuned", "tasks", model, "--show", 0, "--as", form, *options).stdout


def test_the_printed_schedule_is_the_default_that_tuning_measures(cli, matmul):
    cli.tune(matmul, 1, "--threads", 1)
    measured = cli.value("SELECT schedule FROM trials WHERE origin = 'default'")
    assert show(cli, matmul, "schedule", "--threads", 1) == measured + "\n"


def test_a_printed_schedule_compiles_to_the_same_code_when_given_back(cli, matmul):
    setting = (*AVX2, "--threads", 1)
    (cli.folder / "schedule.json").write_text(show(cli, matmul, "schedule", *setting))
    given = show(cli, matmul, "llvm", *AVX2, "--schedule", "schedule.json")
    assert "<8 x float>" in given
    assert given == show(cli, matmul, "llvm", *setting)


def test_code_is_printed_for_each_target_whatever_this_processor_is(cli, matmul):
    (cli.folder / "config.json").write_text(json.dumps({"target": ["llvm-avx512", "llvm-neon"]}))
    assembly = show(cli, matmul, "asm", "--config", "config.json")
    assert assembly.index("%zmm") < assembly.index("fmla")


def test_wrong_forms_and_schedules_are_refused(cli, matmul):
    (cli.folder / "empty.json").write_text('{"version": 1, "stages": []}')
    task = ("tuned", "tasks", matmul, "--show", 0)
    cli.refuses(*task, "--as", "c", saying=['no form "c"', "loops"], status=2)
    cli.refuses(*task, "--as", "loops", "--schedule", "empty.json", saying=["schedule: ", "is missing"])
    assert "needs an --as" in cli.call(*task, "--schedule", "empty.json", status=2).stderr
    assert "needs --show" in cli.call("tuned", "tasks", matmul, "--as", "loops", status=2).stderr
