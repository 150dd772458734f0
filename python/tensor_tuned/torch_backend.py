"""The backend of `torch.compile(net, backend="tuned")`. _torch/__init__.py draws its steps."""

# ruff: noqa: ANN401 (PyTorch is not there for the type check)

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func

from ._programs import Option
from ._torch import operators
from ._torch.export import require_onnxscript
from ._torch.fused_layers import DECOMPOSITIONS
from ._torch.gradients import WithGradients, find_gradient_obstacle
from ._torch.notices import say_once
from ._torch.part import compile_parts
from ._torch.runner import check_options

__all__ = ["backend"]


def backend(
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Option] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """An option is that of `apply-best`, `frozen`, or `trials` or `time_limit` to tune first.

    `mode` has no effect.
    """
    require_onnxscript()
    options = {"threads": torch.get_num_threads(), **(options or {})}
    check_options(options)

    inputs = [node.meta["example_value"] for node in graph.graph.find_nodes(op="placeholder")]
    results = graph.graph.find_nodes(op="output")[0].all_input_nodes
    outputs = [node.meta.get("example_value") for node in results]
    needs_gradients = any(getattr(output, "requires_grad", False) for output in outputs)

    obstacle = _find_input_obstacle(example_inputs)
    if not obstacle:
        traced: list[torch.fx.GraphModule] = []
        compiled = _trace(graph, example_inputs, partial(_compile_functional, traced=traced, options=options))
        obstacle = operators.find_training(traced[0].graph) if traced else "it computes gradients"
    if not obstacle and needs_gradients:
        obstacle = find_gradient_obstacle(traced[0], example_inputs, inputs, outputs)

    if obstacle:
        say_once(f"a graph runs in PyTorch, since {obstacle}")
        return graph.forward  # type: ignore[no-any-return]
    return WithGradients(compiled, graph) if needs_gradients else compiled


def _find_input_obstacle(inputs: Sequence[Any]) -> str | None:
    if torch.autograd.forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
        return "it is called under torch.func or forward-mode differentiation"
    for value in inputs:
        if not isinstance(value, torch.Tensor):
            continue
        if type(value) not in (torch.Tensor, torch.nn.Parameter):
            return f"an input is a {type(value).__name__}"
        if value.device.type != "cpu":
            return f"an input is on the device {value.device.type}"
    return None


def _trace(
    graph: torch.fx.GraphModule, inputs: Sequence[Any], compiler: Callable[..., Any]
) -> Callable[..., Any]:
    """AOTAutograd takes care of mutation, aliases and autocast. Detached inputs make it trace inference."""
    detached = [own.detach() if getattr(own, "requires_grad", False) else own for own in inputs]
    open_sizes = torch._guards.TracingContext.get().tensor_to_context
    for original, own in zip(inputs, detached, strict=True):
        if own is not original and original in open_sizes:
            open_sizes[own] = open_sizes[original]

    tracer = aot_autograd(
        inference_compiler=compiler,
        fw_compiler=lambda graph, _: make_boxed_func(graph),
        decompositions=DECOMPOSITIONS,
        keep_inference_input_mutations=False,
    )
    return tracer(graph, detached)  # type: ignore[no-any-return]


def _compile_functional(
    graph: torch.fx.GraphModule, _: object, traced: list[torch.fx.GraphModule], options: Mapping[str, Option]
) -> Any:
    """Nothing is built until the first call, which has the real weights."""
    facts = torch._guards.TracingContext.get().fw_metadata
    changed = set(facts.mutated_inp_runtime_indices)
    for index, node in enumerate(graph.graph.find_nodes(op="placeholder")):
        node.meta[operators.IS_WEIGHT] = index in facts.static_input_indices and index not in changed
    graph.meta[operators.CHANGES_INPUTS] = bool(changed)
    traced.append(graph)
    return make_boxed_func(compile_parts(graph, options))
