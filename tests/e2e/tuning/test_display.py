"""What a job shows on a terminal, and in a pipe."""

import os
import pty
import re
import subprocess
import termios

import pytest

from programs import read_terminal

ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
CURSOR_UP = re.compile(r"\x1b\[\d*[AF]")


def on_terminal(cli, rows, columns, *words):
    """What the command writes to standard error when that is a terminal."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (rows, columns))
    environment = os.environ | {"TERM": "xterm", "LC_ALL": "C.UTF-8"}
    with cli.start(*words, stdout=subprocess.DEVNULL, stderr=theirs, env=environment) as process:
        os.close(theirs)
        written = read_terminal(ours)
        assert process.wait() == 0, written
    return written.decode()


def test_terminal_gets_a_live_table(cli, net):
    written = on_terminal(cli, 40, 120, "tuned", "net.onnx", "--trials", 24)
    assert CURSOR_UP.search(written)
    assert written.rfind("\x1b[?25h") >= written.rfind("\x1b[?25l"), "the cursor stays hidden"
    text = ESCAPE.sub("", written)
    for word in "untuned", "latency", "GFLOP/s", "limit", "trials", "fail", "left", "/24 trials":
        assert word in text
    for task in cli.json("tuned", "tasks", "net.onnx"):
        assert task["name"][:12] in text


@pytest.mark.parametrize(("rows", "columns"), [(24, 80), (6, 40)])
def test_table_never_moves_up_past_the_top(cli, net, rows, columns):
    written = on_terminal(cli, rows, columns, "tuned", "net.onnx", "--trials", 12)
    assert max(int(move[2:-1] or 1) for move in CURSOR_UP.findall(written)) < rows


def test_pipe_gets_plain_lines_and_a_summary(cli, net):
    done = cli.tune("net.onnx", 24)
    assert not re.search(r"[\x1b\r]", done.stdout + done.stderr)
    assert "/24 trials" in done.stderr
    for word in "24 of 24 trials", "before", "after", "measuring", "failures: none":
        assert word in done.stdout.lower()
    for task in cli.json("tuned", "tasks", "net.onnx"):
        figures = r"[\d.]+ ms +[\d.]+ ms .* (arithmetic|cache|memory)"
        row = rf"^ *{task['number']}  {task['name']} .* {figures} +{re.escape(task['nodes'][:60])}"
        assert re.search(row, done.stdout, re.MULTILINE)
