"""What the backend knows about a node of a functional ATen graph."""

# ruff: noqa: ANN401 (PyTorch is not there for the type check)

import operator
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._pytree import tree_leaves

IS_WEIGHT = "tuned_is_weight"  # in a placeholder's meta
CHANGES_INPUTS = "tuned_changes_inputs"  # in a graph's meta

ONNX_TYPES = {
    torch.float32: 1,
    torch.uint8: 2,
    torch.int8: 3,
    torch.int16: 5,
    torch.int32: 6,
    torch.int64: 7,
    torch.bool: 9,
    torch.float16: 10,
    torch.float64: 11,
    torch.bfloat16: 16,
}
SCALARS = (torch.SymInt, torch.SymFloat, torch.SymBool)

aten = torch.ops.aten


def value_of(node: Node) -> Any:
    """A fake tensor, a symbolic scalar, or a sequence of them."""
    return node.meta.get("val")


def producer_of(node: Node) -> Node:
    """The node itself, unless it picks one of another's results."""
    return node.args[0] if node.target is operator.getitem else node


def is_view(node: Node) -> bool:
    target = producer_of(node).target
    return target is aten._unsafe_view.default or getattr(target, "is_view", False)


def is_size(node: Node) -> bool:
    """Whether it is a number that follows from the graph's sizes and integer inputs."""
    value = value_of(node)
    return isinstance(value, SCALARS) and not free_unbacked_symbols(value)


def _argument(node: Node, name: str) -> Any:
    """None if the operator has none of that name."""
    schema = getattr(node.target, "_schema", None)
    for index, own in enumerate(schema.arguments if schema else ()):
        if own.name == name:
            return node.args[index] if index < len(node.args) else node.kwargs.get(name, own.default_value)
    return None


def is_random(node: Node) -> bool:
    """Attention has the tag even if it drops nothing."""
    is_tagged = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return is_tagged and _argument(node, "dropout_p") != 0


def find_training(graph: Graph) -> str | None:
    for node in graph.nodes:
        # An instance norm is a batch norm in training mode, with no running statistics.
        keeps_statistics = _argument(node, "training") and _argument(node, "running_mean") is not None
        if keeps_statistics or _argument(node, "train") or _argument(node, "dropout_p"):
            return f"it is in training mode ({node.target})"
    return None


def _find_value_obstacle(value: Any) -> str | None:
    if not isinstance(value, (torch.Tensor, *SCALARS)):
        return None
    if free_unbacked_symbols(value):
        return "a size or a number depends on data"
    if isinstance(value, torch.Tensor):
        if value.device.type != "cpu" or value.layout != torch.strided or value.is_neg():
            return "a tensor is not a plain one on the CPU"
        if value.dtype not in ONNX_TYPES:
            return f"a tensor is {value.dtype}"
    return None


def find_obstacle(node: Node) -> str | None:
    """What keeps an operator out of a library, as far as can be told without an attempt."""
    if getattr(node.target, "namespace", None) not in ("aten", "prims", "torchvision"):
        return "it is not a standard operator"
    if is_random(node):
        return "it draws from PyTorch's random numbers"
    if value_of(node) is None or node.target._schema.is_mutable:
        return "it has a side effect"
    if _argument(node, "storage_offset") is not None or "as_strided" in node.target.name():
        return "it depends on how a tensor lies in memory"
    values = tree_leaves([value_of(own) for own in (node, *node.all_input_nodes)])
    return next(filter(None, map(_find_value_obstacle, values)), None)


def kind_of(node: Node) -> str:
    """Nodes of one kind are taken to be all supported, or all not. Their sizes may differ."""

    def describe(argument: object) -> object:
        value = value_of(argument) if isinstance(argument, Node) else argument
        if isinstance(value, torch.Tensor):
            return value.dtype, value.ndim
        return "number" if type(value) in (int, float, *SCALARS) else value

    return f"{node.target}{torch.fx.node.map_aggregate((node.args, node.kwargs), describe)}"


def find_weights(graph: GraphModule) -> list[int]:
    """The positions of the arguments that can be constants."""
    return [
        n
        for n, node in enumerate(graph.graph.find_nodes(op="placeholder"))
        if node.meta[IS_WEIGHT] and all(isinstance(size, int) for size in value_of(node).shape)
    ]
