"""--state, --state-type and --last."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto

import tensor_tuned
from graphs import is_refused, node, save, value, weight
from programs import assert_close
from tensor_tuned import Error, Session

STATE = {"past.*": "present.*"}
OPTION = ["--state", "past.*=present.*"]
HEADS, KEY_HEADS, WIDTH, WORDS = 4, 2, 8, 11
RANDOM = np.random.default_rng(0)
TABLES = {
    name: RANDOM.normal(size=(WORDS, n * WIDTH))
    for name, n in [("q", HEADS), ("k", KEY_HEADS), ("v", KEY_HEADS)]
}
OUTPUT_LAYER = RANDOM.normal(size=(HEADS * WIDTH, 5))


@pytest.fixture(autouse=True)
def _in_folder(cli, monkeypatch):
    monkeypatch.setenv("TUNED_BIN", str(cli.build))
    monkeypatch.chdir(cli.folder)


def session_of(model, **options):
    return Session(tensor_tuned.compile(model, "m.so", **{"state": STATE} | options), threads=2)


def integers(name, values):
    return weight(name, values, np.int64)


def heads_first(name):
    return [node(f"{name}4 = Reshape {name} heads"), node(f"{name}t = Transpose {name}4", perm=[0, 2, 1, 3])]


def decoder(cli, *attention, inputs=(), weights=(), length="past"):
    """One layer. `attention` makes "mixed" and the presents, of "q", "k", "v" and the pasts."""
    pasts = [value(f"past.{name}", ["batch", KEY_HEADS, length, WIDTH]) for name in "kv"]
    return save(
        cli,
        *[node(f"{name} = Gather {name}_table ids") for name in "qkv"],
        *attention,
        node("logits = MatMul mixed layer"),
        inputs=[value("ids", ["batch", "seq"], TensorProto.INT64), *pasts, *inputs],
        outputs=["present.k", "logits", "present.v"],
        weights=[
            *[weight(f"{name}_table", table) for name, table in TABLES.items()],
            weight("layer", OUTPUT_LAYER),
            integers("heads", [0, 0, -1, WIDTH]),
            integers("joined", [0, 0, -1]),
            *weights,
        ],
        opset=24,
    )


def exported_decoder(cli):
    """As PyTorch writes it, with repeated heads and scaled keys. It has no mask."""
    nodes = [*heads_first("q")]
    for n in "kv":
        nodes += [
            *heads_first(n),
            node(f"{n}_copy = Concat past.{n}", axis=2),
            node(f"present.{n} = Concat {n}_copy {n}t", axis=-2),
            node(f"{n}5 = Unsqueeze present.{n} two"),
            node(f"{n}_repeated = Expand {n}5 group"),
            node(f"{n}_all = Reshape {n}_repeated all_heads"),
        ]
    return decoder(
        cli,
        *nodes,
        node("k_columns = Transpose k_all", perm=[0, 1, 3, 2]),
        node("k_scaled = Mul k_columns scale"),
        node("scores = MatMul qt k_scaled"),
        node("shares = Softmax scores"),
        node("by_head = MatMul shares v_all"),
        node("by_token = Transpose by_head", perm=[0, 2, 1, 3]),
        node("mixed = Reshape by_token joined"),
        weights=[
            integers("two", [2]),
            integers("group", [1, 1, HEADS // KEY_HEADS, 1, 1]),
            integers("all_heads", [0, HEADS, -1, WIDTH]),
            weight("scale", WIDTH**-0.5),
        ],
    )


def standard_decoder(cli):
    line = "mixed present.k present.v = Attention q k v _ past.k past.v"
    return decoder(cli, node(line, q_num_heads=HEADS, kv_num_heads=KEY_HEADS, is_causal=1))


def grouped_decoder(cli, length):
    """A wrong "probe" fails a run after the cache is written."""
    line = "y present.k present.v = com.microsoft.GroupQueryAttention q k v past.k past.v lasts total"
    return decoder(
        cli,
        node(line, num_heads=HEADS, kv_num_heads=KEY_HEADS),
        node("y1 = Unsqueeze y zero"),
        node("mixed = Gather y1 probe"),
        inputs=[
            value("lasts", ["batch"], TensorProto.INT32),
            value("total", [], TensorProto.INT32),
            value("probe", [], TensorProto.INT64),
        ],
        weights=[integers("zero", [0])],
        length=length,
    )


def last_logits(text, stored=lambda table: table):
    """Of a sequence's last token, which sees all."""
    query = TABLES["q"][text[-1]].reshape(KEY_HEADS, -1, WIDTH)
    keys, values = (stored(TABLES[name])[text].reshape(-1, KEY_HEADS, WIDTH) for name in "kv")
    shares = np.exp(np.einsum("hgf,phf->hgp", query, keys) / WIDTH**0.5)
    mixed = np.einsum("hgp,phf->hgf", shares / shares.sum(-1, keepdims=True), values)
    return mixed.ravel() @ OUTPUT_LAYER


def texts_of(length, batch=2):
    return np.random.default_rng(length).integers(WORDS, size=(batch, length))


def check_step(session, texts, begin, end, **more):
    [logits] = session.run(None, {"ids": texts[:, begin:end]})
    assert_close(logits[:, -1], np.array([last_logits(text[:end], **more) for text in texts]))
    return logits


@pytest.mark.parametrize("make", [exported_decoder, standard_decoder])
def test_only_attention_touches_the_whole_cache(cli, make):
    graph = cli.call("tuned", "tasks", make(cli), *OPTION, "--state-type", "f16", "--graph", "fusion").stdout
    stages = re.findall(r"^n\d+\[(.*?)\] = (.*)", graph, re.MULTILINE)
    assert sum("f32(n" in body and body.startswith("sum") for _, body in stages) == 2
    assert not [axes for axes, _ in stages if "past" in axes and f":{WIDTH}" in axes]
    tasks = cli.call("tuned", "tasks", "m.onnx", *OPTION).stdout
    assert len(re.findall(r"^ +\d+  \S*(softmax|attention)\S* .*x2x2x", tasks, re.MULTILINE)) == 1


def test_a_growing_state(cli):
    session, texts = session_of(exported_decoder(cli), last="logits"), texts_of(3000)
    other = Session("m.so")
    assert [info.name for info in session.get_inputs() + session.get_outputs()] == ["ids", "logits"]
    for begin, end in (0, 5), (5, 6), (6, 7), (7, 2999), (2999, 3000):
        assert check_step(session, texts, begin, end).shape == (2, 1, 5)
    check_step(other, texts[:1], 0, 3)

    session.truncate_state(4)
    texts[:, 4:] = texts_of(2996)
    with pytest.raises(Error, match="out of range"):
        session.run(None, {"ids": np.full((2, 3), WORDS)})
    with pytest.raises(ValueError, match=r'dimension 0 of state "past.k" 1, and it is 2 until'):
        session.run(None, {"ids": texts[:1, 4:5]})
    with pytest.raises(ValueError, match="has the length 4, and cannot be truncated to 5"):
        session.truncate_state(5)
    check_step(session, texts, 4, 9)
    session.reset_state()
    check_step(session, texts[:1], 0, 2)

    if (child := os.fork()) == 0:
        try:
            with pytest.raises(Error, match="forked"):
                other.run(None, {"ids": texts[:1, :1]})
            other.reset_state()
            check_step(other, texts, 0, 2)
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def to_bf16(table):
    bits = table.astype(np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


@pytest.mark.parametrize(
    ("name", "stored"), [("f16", lambda table: table.astype(np.float16)), ("bf16", to_bf16)]
)
def test_a_cache_in_16_bits(cli, name, stored):
    session, texts = session_of(standard_decoder(cli), state_type=name), texts_of(40)
    for begin, end in (0, 19), (19, 20), (20, 40):
        check_step(session, texts, begin, end, stored=stored)
    cli.refuses("tuned", "verify", "m.so", "m.onnx", saying=[f'rounds state "past.k" to {name}'])


@pytest.mark.parametrize("length", ["past", 12])
def test_sequences_with_lengths_of_their_own(cli, length):
    session, texts = session_of(grouped_decoder(cli, length)), texts_of(12)

    def step(starts, count, total, probe=0, lengths=None):
        ids = np.array([text[start : start + count] for text, start in zip(texts, starts, strict=True)])
        lengths = lengths or [start + count for start in starts]
        feed = {
            "ids": ids,
            "lasts": np.int32(lengths) - 1,
            "total": np.int32(total),
            "probe": np.int64(probe),
        }
        [logits] = session.run(None, feed)
        for own, text, start, end in zip(logits, texts, starts, lengths, strict=True):
            assert_close(
                own[: end - start], np.array([last_logits(text[: n + 1]) for n in range(start, end)])
            )

    step([0, 0], 5, 5, lengths=[5, 2])
    step([5, 2], 1, 6)
    texts[:, :3] = (texts[:, :3] + 1) % WORDS
    with pytest.raises(Error, match="out of range"):
        step([1, 0], 2, 8, probe=1)
    with pytest.raises(Error, match="out of range"):
        step([6, 3], 1, 7, lengths=[4, 99])
    texts[:, :3] = (texts[:, :3] - 1) % WORDS
    step([6, 3], 3, 9)
    texts[0, 2:] = texts_of(10)[0]
    step([2, 6], 2, 11)
    if length == 12:
        with pytest.raises(ValueError, match="its capacity is fixed"):
            session.truncate_state(3)

    feed = {"ids": texts[:, :2], "lasts": np.int32([4, 1]), "total": np.int32(7)}
    sizes = ["--dim", "past=5"] if length == "past" else []
    cli.call("tuned", "verify", "m.so", "m.onnx", *cli.bind("--input", feed), *sizes, "--tolerance", 1e-5)


def test_multi_head_attention_in_f16(cli):
    line = "y present.k present.v = com.microsoft.MultiHeadAttention x x x _ _ _ past.k past.v"
    pasts = [value(f"past.{name}", [1, 2, "past", 4], TensorProto.FLOAT16) for name in "kv"]
    inputs = [*pasts, value("x", [1, "seq", 8], TensorProto.FLOAT16)]
    model = save(cli, node(line, num_heads=2), inputs=inputs, outputs=["y", "present.k", "present.v"])
    assert cli.call("tuned", "tasks", model, *OPTION, "--graph", "import").stdout.count("write") >= 2
    cli.apply(model, *OPTION)
    cli.call("tuned", "verify", "model.so", model, "--dim", "seq=3", "--dim", "past=5", "--tolerance", 1e-3)


def test_attention_reads_the_used_part_of_a_scattered_cache(cli):
    nodes = [*heads_first("q"), *heads_first("k"), *heads_first("v")]
    model = decoder(
        cli,
        *nodes,
        *[node(f"present.{n} = TensorScatter past.{n} {n}t starts") for n in "kv"],
        node("by_head = Attention qt present.k present.v _ _ _ counts", is_causal=1),
        node("by_token = Transpose by_head", perm=[0, 2, 1, 3]),
        node("mixed = Reshape by_token joined"),
        inputs=[value(name, ["batch"], TensorProto.INT64) for name in ["starts", "counts"]],
        length=1 << 22,
    )
    graph = cli.call("tuned", "tasks", model, *OPTION, "--graph", "fusion").stdout
    assert not re.search(rf"[ir]\d:{1 << 22}", graph)

    session, texts = session_of(model), texts_of(9)
    resident = resident_bytes()
    for starts, count in ([0, 0], 4), ([4, 2], 1), ([5, 3], 4):
        ids = np.array([text[start : start + count] for text, start in zip(texts, starts, strict=True)])
        [logits] = session.run(
            None, {"ids": ids, "starts": np.array(starts), "counts": np.array(starts) + count}
        )
        wanted = [last_logits(text[: start + count]) for text, start in zip(texts, starts, strict=True)]
        assert_close(logits[:, -1], np.array(wanted))
    assert resident_bytes() - resident < 64 << 20  # of a capacity of 1 GB


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_states_that_change_in_other_ways(cli):
    """A recurrence, a sliding window, a list whose length depends on data, and a ring."""
    save(
        cli,
        node("scaled = Add past.sum past.sum"),
        node("present.sum = Add scaled x"),
        node("longer = Concat past.window x", axis=1),
        node("present.window = Slice longer back end one"),
        node("flat = Reshape x all"),
        node("is_kept = Cast flat", to=TensorProto.BOOL),
        node("kept = Compress flat is_kept"),
        node("present.list = Concat past.list kept", axis=0),
        node("present.ring = TensorScatter past.ring x place", axis=1, mode="circular"),
        *[node(f"{name} = Neg present.{name}") for name in ["sum", "window", "list", "ring"]],
        inputs=[
            value("past.sum", [1, 2]),
            value("past.window", [1, "held"]),
            value("past.list", ["count"]),
            value("past.ring", [1, 3]),
            value("x", [1, 2]),
            value("place", [1], TensorProto.INT64),
        ],
        outputs=[f"{side}{name}" for side in ["present.", ""] for name in ["sum", "window", "list", "ring"]],
        weights=[integers("back", [-5]), integers("end", [99]), integers("one", [1]), integers("all", [-1])],
        opset=24,
    )
    session = session_of("m.onnx")
    for _ in range(2):
        total, seen, ring = np.zeros((1, 2)), [], np.zeros((1, 3))
        for step, x in enumerate([[1, 0], [3, 4], [0, 0], [7, 8]]):
            total, seen = 2 * total + x, seen + x
            ring[0, [2 * step % 3, (2 * step + 1) % 3]] = x
            results = session.run(None, {"x": np.float32([x]), "place": np.array([2 * step])})
            for result, wanted in zip(
                results, [total, [seen[-5:]], [n for n in seen if n], ring], strict=True
            ):
                assert (-result).tolist() == np.array(wanted).tolist()
        with pytest.raises(ValueError, match=r'"past.sum" cannot be truncated, since a run replaces'):
            session.truncate_state(1)
        session.reset_state()


def test_a_run_follows_the_state_without_new_shapes(cli):
    """Through the C functions. It also shows that f16 keeps large values finite."""
    nodes = node("present.x = Concat past.x x", axis=0), node("y = Neg present.x")
    save(cli, *nodes, inputs=[value("x", [1]), value("past.x", ["n"])], outputs=["y", "present.x"])
    session = session_of("m.onnx", state_type="f16")
    library, address = session._library, session._handle.own()
    x, y, none = np.zeros(1, np.float32), np.zeros(5, np.float32), np.zeros(1, np.uint64)
    inputs, outputs = (np.uint64([array.ctypes.data]) for array in (x, y))
    for x[0] in 1.0003, -1e9, np.inf:
        assert library.run(address, inputs.ctypes.data, none.ctypes.data) == 0

    for _ in range(2):
        code = library.run(address, inputs.ctypes.data, outputs.ctypes.data)
        assert b'the size of output "y" follows the state' in library.strerror(code)
    assert session.run(None, {"x": np.float32([2])})[0].tolist() == [-1, 65504, -np.inf, -2]


def test_memory_goes_back_after_a_long_prompt(cli):
    save(
        cli,
        node("wide = Expand x columns"),
        node("sums = CumSum wide zero"),
        node("y = ReduceMax sums", keepdims=0),
        node("present.y = Add past.y y"),
        inputs=[value("x", ["n", 1]), value("past.y", [])],
        outputs=["y", "present.y"],
        weights=[integers("columns", [1, 1024]), integers("zero", 0)],
    )
    session = session_of("m.onnx")
    session.run(None, {"x": np.ones((10000, 1), np.float32)})
    resident = resident_bytes()
    for _ in range(5):
        assert session.run(None, {"x": np.ones((2, 1), np.float32)}) == [2]
    assert resident - resident_bytes() > 30 << 20


def test_the_tools_take_a_model_with_states(cli, fleet):
    model, texts = standard_decoder(cli), texts_of(3)
    options = [*OPTION, "--last", "logits"]
    daemon = fleet.daemon("--no-local")
    fleet.runner(daemon)
    job = daemon.submit(model, *options, "--trials", 8, "--typical", "batch=1,seq=1,past=30")
    assert daemon.wait_for_end(job)["state"] == "done"
    assert cli.failures() == []
    cli.apply(model, *options)
    cli.check({"ids": texts}, {"logits": np.array([[last_logits(text)] for text in texts])}, "model.so")

    sizes = ["--dim", "batch=2", "--dim", "seq=3", "--dim", "past=7"]
    assert cli.json("tuned", "bench", "model.so", "--runs", 3, *sizes)["sizes"] == {
        "batch": 2,
        "seq": 3,
        "past": 7,
    }
    [report] = cli.json("tuned", "verify", "model.so", model, "--last", "logits", *sizes)
    assert {output["tensor"] for output in report["outputs"]} == {"logits", "present.k", "present.v"}


def test_the_last_row_alone_is_computed(cli):
    graph = cli.call(
        "tuned", "tasks", exported_decoder(cli), *OPTION, "--last", "logits", "--graph", "last"
    ).stdout
    reductions = re.findall(r"^n\d+\[(.*?)\] = (?:sum|max)\(", graph, re.MULTILINE)
    assert len(reductions) == 5
    assert not [axes for axes in reductions if ":seq" in axes]


@pytest.mark.parametrize(
    ("options", "saying"),
    [
        (["--state", "old.*=present.*"], "matches none of the model's inputs"),
        (["--state", "past.*=new.*"], '"new.k", which is not among the model\'s outputs'),
        ([*OPTION, "--state", "past.k=logits"], 'names "past.k" twice'),
        (["--state", "past.k=logits"], 'state "past.k": it is f32[batch, 2, past, 8], and "logits" is'),
        ([*OPTION, "--dim", "past=4"], 'its dimension 2 is 4, and that of "present.k" is seq + 4'),
        ([*OPTION, "--last", "present.k"], "which is a state"),
    ],
)
def test_refusals(cli, options, saying):
    is_refused(cli, standard_decoder(cli), saying, options=options)
