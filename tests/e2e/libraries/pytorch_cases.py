"""The cases of test_pytorch.py, which runs this under an interpreter that has PyTorch.

Importing PyTorch takes seconds, so one process runs all that are named, and writes how each has ended.
"""

import copy
import gc
import json
import logging
import re
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from unittest import SkipTest, TestCase, mock

import torch
from torch import nn
from torch.testing import assert_close

import tensor_tuned
from tensor_tuned import Error, InferenceSession, Session

raises = TestCase().assertRaisesRegex


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.drop = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout()
        self.eval()

    def forward(self, image):
        return self.drop(self.norm(self.conv(image))).relu()


def images(count=1):
    return torch.randn(count, 3, 6, 5)


def check_session(session, net, x):
    assert_close(torch.from_numpy(session.run(None, {"image": x.numpy()})[0]), net(x).detach())


def need_compile():
    if not hasattr(torch, "compile"):
        raise SkipTest(f"PyTorch {torch.__version__} has no torch.compile and no torch.export")


class Watch(logging.Handler):
    """What the backend has done."""

    def __init__(self):
        super().__init__()
        self.notices, self.builds, self.runs = [], 0, 0

    def emit(self, record):
        self.notices.append(record.getMessage())

    def counting(self, name, function):
        def counted(*args, **kwargs):
            result = function(*args, **kwargs)
            setattr(self, name, getattr(self, name) + 1)
            return result

        return counted

    def check(self, fast, eager, *arguments, runs=1, **tolerances):
        """That results, strides and changes to the inputs are PyTorch's, and that libraries gave them."""
        ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
        before = self.runs
        torch.manual_seed(1)
        actual = fast(*ours)
        torch.manual_seed(1)
        assert_close((actual, ours), (eager(*theirs), theirs), check_stride=True, **tolerances)
        assert self.runs - before >= runs if runs else self.runs == before, self.notices
        return actual

    def assert_said(self, *phrases):
        assert len(self.notices) == len(phrases), self.notices
        assert all(any(phrase in notice for notice in self.notices) for phrase in phrases), self.notices


@contextmanager
def watching():
    need_compile()
    torch.compiler.reset()
    watch, logger = Watch(), logging.getLogger("tensor_tuned")
    with (
        mock.patch.object(logger, "handlers", [watch]),
        mock.patch("tensor_tuned._torch.notices._said", set()),
        mock.patch.object(InferenceSession, "__init__", watch.counting("builds", InferenceSession.__init__)),
        mock.patch.object(Session, "run_at", watch.counting("runs", Session.run_at)),
        torch.no_grad(),
    ):
        yield watch


def tuned(function, **settings):
    return torch.compile(function, backend="tuned", **settings)


def the_manual_is_right():
    with watching(), mock.patch("builtins.print") as printed:
        page = (Path(__file__).parents[3] / "docs/pytorch.md").read_text()
        exec(
            "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)).replace("trials=100", "trials=2"), {}
        )
    assert [call.args[1] < 1e-4 for call in printed.call_args_list] == [True, True]


def a_module_is_tuned_and_compiled():
    net = Net()
    state = copy.deepcopy(net.state_dict())
    given = {"dynamic_shapes": {"image": {0: "batch"}}, "db": "net.db", "threads": 1}
    tensor_tuned.tune(net, example_inputs=images(2), trials=4, quiet=True, **given)
    library = tensor_tuned.compile(
        net, "net.so", example_inputs={"image": images(2)}, require_tuned=True, **given
    )
    check_session(Session(library), net, images(5))
    assert_close(net.state_dict(), state, rtol=0, atol=0)


def torchscript_is_a_model():
    net = Net()
    torch.jit._script.script(net).save("net.pt")
    check_session(
        InferenceSession("net.pt", example_inputs=images(), dynamic_shapes=[{0: "n"}]), net, images(3)
    )
    check_session(
        InferenceSession(torch.jit._trace.trace(net, images()), example_inputs=(images(),)), net, images()
    )


def an_exported_program_is_a_model():
    need_compile()
    net = Net()
    program = torch.export.export(net, (images(),))
    torch.export.save(program, "net.pt2")
    check_session(InferenceSession(program), net, images())
    check_session(InferenceSession("net.pt2"), net, images())
    with raises(Error, "pip install onnxscript"), mock.patch.dict(sys.modules, onnxscript=None):
        InferenceSession(program)


def mistakes_are_explained():
    net = Net()
    torch.save(net.state_dict(), "weights.pt")
    with raises(ValueError, "needs example_inputs"):
        tensor_tuned.tune(net)
    with raises(Error, "is a checkpoint"):
        tensor_tuned.tune("weights.pt")
    with raises(TypeError, "not .*OrderedDict"):
        tensor_tuned.tune(net.state_dict())
    net.drop.train()
    with raises(ValueError, "drop is in training mode"):
        tensor_tuned.compile(net, "net.so", example_inputs=images())
    assert net.drop.training


def weights_are_never_stale():
    with watching() as watch:
        net, other, x = Net(), Net(), images()
        fast, fast_other = tuned(net), tuned(other)
        for _ in range(2):
            watch.check(fast, net, x)
            watch.check(fast_other, other, x)
        assert watch.builds == 2

        for change in (
            lambda: net.conv.weight[1, 1, 1, 1].add_(5),
            lambda: net.conv.bias.data.add_(1),
            lambda: (net.train()(images(4)), net.eval()),
            lambda: setattr(net.norm.weight, "data", torch.rand(4)),
            lambda: setattr(net.norm, "bias", nn.Parameter(torch.rand(4))),
            lambda: net.load_state_dict(other.state_dict()),
        ):
            change()
            watch.check(fast, net, x)
        watch.assert_said()

        builds = watch.builds
        for _ in range(4):
            net.conv.weight.mul_(1.5)
            watch.check(fast, net, x)
        assert watch.builds == builds + 1
        watch.assert_said("keep changing")

        kept = [torch.rand(4) for _ in range(6)]
        for net.norm.running_mean in kept:
            watch.check(fast, net, x)
        assert watch.builds <= builds + 4


def single_elements_are_watched_too():
    x, outside = torch.randn(3, 200), torch.randn(100, 200).numpy()
    with torch.inference_mode():
        uncounted = nn.Linear(200, 100)
    plain, aliased, shared = nn.Linear(200, 100), nn.Linear(200, 100), nn.Linear(200, 100).share_memory()
    aliased.weight.data = torch.from_numpy(outside)

    for net, values in (
        (plain, plain.weight.data),
        (aliased, outside),
        (uncounted, uncounted.weight.detach().numpy()),
        (shared, shared.weight.data),
    ):
        with watching() as watch:
            from tensor_tuned._torch.weights import find_costly

            is_constant, fast = not find_costly({0: net.weight}), tuned(net)
            for _ in range(2):
                watch.check(fast, net, x)
                values[50, 7] += 3
                watch.check(fast, net, x)
            assert watch.builds == (3 if is_constant else 1)
            watch.assert_said(*[] if is_constant else ["frozen"])

    with watching() as watch:
        net, image = nn.Conv2d(32, 32, 3).share_memory(), torch.randn(1, 32, 4, 4)
        fast = tuned(net)
        for _ in range(2):
            watch.check(fast, net, image)
            net.weight.data[16, 7, 1, 1] += 3
        assert watch.builds == 2

    with watching() as watch:
        fast = tuned(shared, options={"frozen": True})
        watch.check(fast, shared, x)
        shared.weight.mul_(2)
        watch.check(fast, shared, x)
        assert watch.builds == 2
        watch.assert_said()


def gradients_are_not_lost():
    with watching() as watch, torch.enable_grad():
        net = Net()
        eager, fast, x = copy.deepcopy(net), tuned(net), images().requires_grad_()
        for runs in 1, 0:
            watch.check(fast, eager, x, runs=runs)
            gradients = [
                torch.autograd.grad(own(x).square().sum(), [x, *own.parameters()]) for own in (fast, eager)
            ]
            assert_close(*gradients)
        watch.check(fast.train(), eager.train(), images(2), runs=0)
        assert_close(net.state_dict(), eager.state_dict())
        watch.assert_said("after a backward pass", "training mode")


def one_library_takes_all_sizes_and_threads():
    def function(x, mask, shift, scale):
        heads = x.view(x.shape[0], -1, 2, 4).transpose(1, 2)
        mixed = nn.functional.scaled_dot_product_attention(
            heads, heads[:, :1], heads[:, :1], mask, enable_gqa=True
        )
        return mixed.flatten(0, 2) * scale + shift, x.shape[1] * 2

    def arguments(batch, length):
        return (
            torch.randn(batch, length, 8),
            torch.ones(length, length).tril(-1).bool(),
            length + 7,
            batch / 4,
        )

    with watching() as watch:
        fast = tuned(function, dynamic=True)
        for sizes in (3, 5), (2, 9), (7, 3):
            watch.check(fast, function, *arguments(*sizes))

        def work(length):
            given = arguments(3, length)
            with torch.no_grad():
                assert_close(fast(*given), function(*given))

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(work, range(2, 30)))
        assert watch.builds == 1
        watch.assert_said()


def sizes_that_the_export_does_not_cover_run_in_pytorch():
    with watching() as watch:
        pool = nn.AdaptiveAvgPool2d(3)
        fast = tuned(pool, dynamic=True)
        for side, runs in (9, 1), (12, 0), (7, 0), (9, 1):
            watch.check(fast, pool, torch.randn(1, 2, side, side), runs=runs)
        watch.assert_said("refuses")


def fused_transformer_layers_are_taken():
    first = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    second = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True, norm_first=True).eval()

    def function(x, padding, future):
        y = second(first(x, src_key_padding_mask=padding), future)
        return first.self_attn(y, y, y), second.self_attn(y, y, y, need_weights=False)[0]

    with watching() as watch:
        padding, future = torch.arange(5) >= torch.tensor([[5], [3]]), torch.ones(5, 5).triu(1).bool()
        watch.check(tuned(function), function, torch.randn(2, 5, 8), padding, future)
        watch.assert_said()


def layouts_aliases_and_mutation_are_kept():
    def function(image, strided, total, halves):
        total += strided.sum(0)
        doubled = image * 2
        return doubled, doubled[0].transpose(0, 1), strided[1], strided > 0, [own + 1 for own in halves]

    with watching() as watch:
        image, strided = images(2).to(memory_format=torch.channels_last), torch.randn(6, 8)[::2, 1::2]
        arguments = image, strided, torch.ones(4), [torch.randn(2, 3).T.half(), torch.randn(0).bfloat16()]
        fast = tuned(function)
        watch.check(fast, function, *arguments)
        doubled, view, row, *_ = fast(*arguments)
        assert (view.data_ptr(), row.data_ptr()) == (doubled.data_ptr(), strided[1].data_ptr())
        assert watch.builds == 1
        watch.assert_said()


def what_is_lacking_runs_in_pytorch():
    def function(table, rows):
        noisy = table[rows] + torch.rand(2, 3)
        torch._dynamo.graph_break()
        return torch.special.i0e(noisy * 2) * 2

    with watching() as watch:
        fast, table = tuned(function), torch.randn(4, 3)
        for _ in range(2):
            watch.check(fast, function, table, torch.tensor([3, 1]), runs=4)
        with raises(IndexError, "out of bounds"):
            fast(table, torch.tensor([4, 1]))
        assert tuned(lambda x: x + 1)(torch.ones(2, device="meta")).is_meta
        watch.assert_said("aten.rand", "i0e", "device meta")


def the_backend_tunes_and_starts_again_from_the_cache():
    with watching() as watch:
        from tensor_tuned._torch.runner import check_options

        net, x = Net(), images()
        with torch.autocast("cpu"):
            watch.check(tuned(net, options={"threads": 1}), net, x, atol=0.05, rtol=0)
        watch.check(tuned(net, options={"db": "own.db", "trials": 4, "require_tuned": True}), net, x)
        with raises(Exception, "--thread"):
            tuned(torch.neg, options={"thread": 1})(x)
        check_options({"threads": torch.get_num_threads(), "db": "own.db"})  # which has entries too
        entries = set(Path("cache/entries").iterdir())

        torch.compiler.reset()
        with mock.patch("torch.onnx.export", side_effect=AssertionError):
            watch.check(tuned(net, options={"db": "own.db", "require_tuned": True}), net, x)
        assert set(Path("cache/entries").iterdir()) == entries
        watch.assert_said()


def save_time():
    """Most of a small export goes into collecting garbage, and into parsing onnxscript's operators anew."""
    gc.disable()
    with suppress(ImportError, AttributeError):
        from torch.onnx._internal._lazy_import import onnxscript_apis

        onnxscript_apis.get_torchlib_ops = cache(onnxscript_apis.get_torchlib_ops)


def outcome(name):
    torch.manual_seed(0)
    try:
        globals()[name]()
    except SkipTest as reason:
        return {"skipped": str(reason)}
    except Exception:
        return {"failed": traceback.format_exc()}
    return {}


if __name__ == "__main__":
    save_time()
    Path("outcomes.json").write_text(json.dumps({name: outcome(name) for name in sys.argv[1:]}))
