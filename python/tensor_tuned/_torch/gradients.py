"""Calls with gradients enabled, which in inference seldom lead to a backward pass.

The library computes the results and keeps no activations. If a backward pass does come, PyTorch runs the
graph again to get them, as in checkpointing. The caller evidently trains, so later calls go to PyTorch.
"""

# ruff: noqa: ANN401 (PyTorch is not there for the type check)

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule
from torch.multiprocessing.reductions import StorageWeakRef

from .notices import say_once
from .operators import CHANGES_INPUTS, is_random


def _storages(values: Sequence[Any]) -> list[StorageWeakRef]:
    return [StorageWeakRef(own.untyped_storage()) for own in values if isinstance(own, torch.Tensor)]


def find_gradient_obstacle(
    functional: GraphModule, arguments: Sequence[Any], inputs: Sequence[Any], outputs: Sequence[Any]
) -> str | None:
    """Why a second run would not give the right gradients. `inputs` and `outputs` are fake."""
    results = _storages(outputs)
    if functional.meta[CHANGES_INPUTS]:
        cause = "changes an input or a buffer"
    elif any(map(is_random, functional.graph.nodes)):
        cause = "draws random numbers"
    elif len(set(results) - set(_storages(inputs))) < len(results):
        cause = "returns a view of an input or of another result"
    elif not torch.is_grad_enabled() or any(own.is_inference() for own in arguments if torch.is_tensor(own)):
        cause = "changes the gradient mode, or reads tensors from inference_mode"
    else:
        return None
    return f"gradients are enabled and it {cause}; call it under torch.no_grad()"


class WithGradients:
    def __init__(self, compiled: Callable[..., Any], graph: GraphModule) -> None:
        self.compiled, self.eager = compiled, graph.forward
        self.is_training = False
        self.autocast = {
            "enabled": torch.is_autocast_enabled("cpu"),
            "dtype": torch.get_autocast_dtype("cpu"),
        }
        values = [own.meta.get("example_value") for own in graph.graph.output_node().args[0]]
        self.is_differentiable = [getattr(value, "requires_grad", False) for value in values]

    def __call__(self, *arguments: object) -> Any:
        return self.eager(*arguments) if self.is_training else _Recomputed.apply(self, *arguments)


class _Recomputed(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, owner: WithGradients, *arguments: object) -> tuple[Any, ...]:
        context.owner = owner
        context.others = {n: own for n, own in enumerate(arguments) if not isinstance(own, torch.Tensor)}
        context.save_for_backward(*(None if n in context.others else own for n, own in enumerate(arguments)))
        context.set_materialize_grads(False)

        # Autograd would forbid changing a result in place if it knew that to be a view.
        results = [own.detach() if torch.is_tensor(own) else own for own in owner.compiled(*arguments)]
        pairs = zip(results, owner.is_differentiable, strict=True)
        context.mark_non_differentiable(*(own for own, flag in pairs if torch.is_tensor(own) and not flag))
        return tuple(results)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor | None) -> tuple[Any, ...]:
        owner, needed = context.owner, context.needs_input_grad[1:]
        owner.is_training = True
        say_once("after a backward pass, a graph runs in PyTorch whenever gradients are enabled")

        with torch.enable_grad(), torch.autocast("cpu", **owner.autocast):
            # Through views, so that a gradient stops here even if one argument was computed from another.
            saved = [
                own.view_as(own) if flag else own
                for own, flag in zip(context.saved_tensors, needed, strict=True)
            ]
            results = owner.eager(*(context.others.get(n, own) for n, own in enumerate(saved)))
        reached = [n for n, own in enumerate(gradients) if own is not None and owner.is_differentiable[n]]
        found = iter(
            torch.autograd.grad(
                [results[n] for n in reached],
                [own for own, flag in zip(saved, needed, strict=True) if flag],
                [gradients[n] for n in reached],
                allow_unused=True,
                create_graph=torch.is_grad_enabled(),
            )
        )
        return None, *(next(found) if flag else None for flag in needed)
