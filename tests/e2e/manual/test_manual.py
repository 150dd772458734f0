"""Runs the commands that the manual shows, page by page, on small models and with few trials."""

import os
import re
import shutil
import socket

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from graphs import node, save, value, weight
from programs import EXAMPLES, PROGRAMS, need, python_with_pytorch

ROOT = EXAMPLES.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# A block that matches one of these is not run here.
ELSEWHERE = {
    r"^(scripts|bench|build-tools)/|^meson setup build ": "these builds and benchmarks take hours",
    r"^(sudo|apt-get|pip) ": "it changes the machine",
    r"^(sbatch|kubectl|docker) ": "test_clusters.py covers what can be without a cluster",
    r"\$NAME|lab\.example|^taskset": "it needs other machines or more cores",
    r"^qemu-aarch64|aarch64-linux-gnu": "test_arm.py",
    r"^curl ": "test_api.py",
    r"^tuned compare ": "test_provider.py",
}
# Daemons and runners go to the background, on a port of the test's own.
PRELUDE = r"""
set -eo pipefail
trap 'for job in $(jobs -p); do kill $job; done; wait' EXIT
tuned() {
    case $1 in
    serve | --*)
        "$(type -P tuned)" "$@" --listen 127.0.0.1:$PORT --trials 6 &
        curl --silent --retry 300 --retry-connrefused --retry-delay 1 http://127.0.0.1:$PORT/health ;;
    submit) command tuned "$@" --server http://127.0.0.1:$PORT --trials 6 ;;
    status | pull) command tuned "$@" --server http://127.0.0.1:$PORT ;;
    *.onnx | *.te) command tuned "$@" --trials 6 ;;
    *) command tuned "$@" ;;
    esac
}
tuned-runner() {
    "$(type -P tuned-runner)" "$@" --server http://127.0.0.1:$PORT &
}
"""
BEFORE = {
    "block-weights.md": "tuned quantize decoder.onnx q4.onnx --bits 4",
    "clients.md": "tuned serve",
    "database.md": "tuned resnet18.onnx; cp tuned.db server.db; cp tuned.db laptop.db",
    "inspecting.md": "apply-best model.onnx -o model.so",
    "int8-bf16.md": """echo '{"path": "samples"}' > config.json""",
    "report.md": "tuned model.onnx",
    "tensor-expressions.md": f"sed -n '/^# dense/,/^output/p' '{ROOT}'/docs/tensor-e* > dense.te",
}


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def runnable_blocks(page):
    if page.name == "generation.md":  # test_recipes.py runs it
        return []
    return [
        block for block in blocks_of(page, "sh") if not re.search("|".join(ELSEWHERE), block, re.MULTILINE)
    ]


def save_network(cli, name, input_name, shape, classes=4):
    """It has four tasks."""
    random = np.random.default_rng(0)
    nodes = [
        node(f"a = Conv {input_name} w", strides=[16, 16]),
        node("b = Conv a v"),
        node("c = GlobalAveragePool b"),
        node("d = Flatten c"),
        node("y = MatMul d u"),
    ]
    sizes = {"w": (4, 3, 1, 1), "v": (5, 4, 1, 1), "u": (5, classes)}
    weights = [weight(key, random.standard_normal(size)) for key, size in sizes.items()]
    save(cli, *nodes, inputs=[value(input_name, shape)], weights=weights, name=name)


def save_decoder(cli):
    head = node("y = MatMul x w")
    head.name = "/lm_head/MatMul"
    weights = [weight("w", np.random.default_rng(0).standard_normal((64, 96)))]
    save(cli, head, inputs=[value("x", [1, 64])], weights=weights, name="decoder.onnx")


def prepare_files(cli):
    random = np.random.default_rng(0)
    save_network(cli, "resnet18.onnx", "input", [1, 3, 32, 32])
    save_network(cli, "model.onnx", "x", [1, 3, 32, 32])
    save_network(cli, "alexnet.onnx", "image", [1, 3, 224, 224], 1000)
    save_network(cli, "rec.onnx", "x", ["n", 3, 48, "width"])
    save(cli, node("y = Neg x"), inputs=[value("x", ["batch", "seq"], TensorProto.FLOAT)], name="bert.onnx")
    save_decoder(cli)
    sentences = [value(name, ["batch_size", "sequence_length"]) for name in "ab"]
    save(cli, node("y = Add a b"), inputs=sentences, name="minilm.onnx")
    for folder in "samples", "calib":
        (cli.folder / folder).mkdir()
    shapes = {"cat": (1, 3, 32, 32), "sample": (1, 3, 32, 32), "samples/0": (1, 3, 32, 32)}
    for name, shape in (shapes | {"image": (1, 3, 224, 224), "weights": (768, 3072)}).items():
        np.save(cli.folder / name, random.standard_normal(shape, np.float32))
    (cli.folder / "calib/0.ppm").write_bytes(b"P6 64 8 255\n" + random.bytes(64 * 8 * 3))
    image = numpy_helper.from_array(np.ones((1, 3, 48, 320), np.float32), "x")
    (cli.folder / "input_0.pb").write_bytes(image.SerializeToString())
    (cli.folder / "characters.txt").write_text("a\nb\n")
    shutil.copytree(EXAMPLES, cli.folder / "examples")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if runnable_blocks(page)], ids=lambda page: page.name
)
def test_commands_of(cli, installed, page):
    need("cmake", "curl")
    prepare_files(cli)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    script = "\n".join([PRELUDE, BEFORE.get(page.name, ""), *runnable_blocks(page)])
    # `set -e` overlooks a failure before `&&`.
    cli.call("bash", "-xc", script.replace(" && ", "\n"), env=os.environ | {"PORT": str(port)})


def test_the_cmake_project_of_the_manual(cli, installed):
    need("cmake")
    prepare_files(cli)
    cli.tune("model.onnx", 1, "--db", "model.db")
    [project], [makefile] = (blocks_of(ROOT / "docs/building.md", language) for language in ("cmake", "make"))
    (cli.folder / "CMakeLists.txt").write_text(project)
    (cli.folder / "Makefile").write_text(makefile)
    (cli.folder / "main.c").write_text(
        '#include "classifier.h"\nint main(void) { return !classifier_create(1); }'
    )
    cli.call("sh", "-c", "cmake -S. -Bout && cmake --build out && out/app && make && make --question")


def test_the_manual_shows_the_pytorch_example():
    [shown] = blocks_of(ROOT / "docs/python.md", "python")
    assert shown == (EXAMPLES / "from_pytorch.py").read_text()
    assert len([line for line in shown.splitlines() if line]) <= 10


def test_the_manual_shows_the_generating_example():
    [shown] = blocks_of(ROOT / "docs/generation.md", "python")
    assert (EXAMPLES / "generate.py").read_text().endswith(f'"""\n\n{shown}')


def test_the_c_program_that_generates(cli):
    """The logits are the sum of a row for each token so far, so a wrong cache changes the text."""
    rows = np.random.default_rng(0).integers(-99, 100, (50, 50)).astype(np.float32)
    nodes = [
        node("new = Gather rows input_ids"),
        node("present = Concat past new", axis=1),
        node("logits = ReduceSum present axes"),
    ]
    inputs = [value("input_ids", [1, "tokens"], TensorProto.INT64), value("past", [1, "length", 50])]
    weights = [weight("rows", rows), numpy_helper.from_array(np.array([1]), "axes")]
    model = save(cli, *nodes, inputs=inputs, outputs=["logits", "present"], weights=weights)
    cli.apply(model, "--state", "past=present")
    cli.call("cc", "-I.", EXAMPLES / "generate.c", "model.so", "-Wl,-rpath,$ORIGIN", "-o", "generate")

    text = [3, 1, 4]
    for _ in range(12):
        text.append(int(rows[text].sum(axis=0).argmax()))
    answer = list(map(str, text[3:]))
    assert cli.call("./generate", 12, 50, *text[:3]).stdout.split() == answer
    ended = cli.call("./generate", 12, answer[4], *text[:3]).stdout.split()
    assert ended == answer[: answer.index(answer[4]) + 1]
    assert "range" in cli.call("./generate", 12, 50, 50, status=1).stderr


def test_the_pytorch_example(cli, installed):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    done = cli.call(python_with_pytorch(), EXAMPLES / "from_pytorch.py", env=environment)
    assert float(done.stdout.split()[-1]) < 1e-4


def test_the_tutorials_export_from_pytorch(cli):
    """test_commands_of runs the rest of the page, on a small stand-in for AlexNet."""
    tutorial = (ROOT / "docs/tutorial.md").read_text()
    [export] = re.findall(r"^python - <<END\n(.*?)^END$", tutorial, re.MULTILINE | re.DOTALL)
    save_expected = 'numpy.save("expected.npy", net(image).detach().numpy())'
    cli.call(python_with_pytorch(), "-c", export + save_expected)

    cli.apply("alexnet.onnx")
    image, expected = (np.load(cli.folder / name) for name in ("image.npy", "expected.npy"))
    cli.check({"image": image}, {"logits": expected})


def test_the_command_reference_is_current(cli):
    programs = [cli.build / name for name in PROGRAMS]
    text = cli.call(ROOT / "scripts/reference", "markdown", *programs).stdout
    assert text == (ROOT / "docs/commands.md").read_text(), "write it again with scripts/reference"
    commands = re.findall(r'\{"(\w+)", command_', (ROOT / "src/cli/tuned_main.c").read_text())
    assert all(f"\n## tuned {command}" in text for command in commands)
    assert text.count("\nExamples:\n") == text.count("\n## ") > len(commands)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:\s]*)#?([^):\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], (
                target
            )
