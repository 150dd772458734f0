"""Finds the operators for which a part could not be built, by building each kind on its own."""

import re

import torch
from torch.fx import GraphModule, Node

from .._library import Error
from .lowering import Lowered, Signature
from .operators import find_obstacle, find_weights, kind_of, value_of
from .partition import extract
from .runner import Runner


def reason_of(error: Exception) -> str:
    """Without the temporary file's name, and the hints that are about options."""
    return str(error).strip().partition("\n")[0].rpartition(".onnx: ")[2]


def _probe(node: Node) -> str | None:
    results = [node] if isinstance(value_of(node), torch.Tensor) else list(node.users)
    part, sources = extract(list(dict.fromkeys([node, *results])), results, node.graph.nodes)
    fakes = {n: value_of(sources[n]) for n in find_weights(part)}
    weights = {n: torch.zeros(fake.shape, dtype=fake.dtype, device="cpu") for n, fake in fakes.items()}
    try:
        Runner(Lowered(part, Signature(part)), weights, {"threads": 1})
    except Error as error:
        return reason_of(error)
    return None


def _is_named(node: Node, message: str) -> bool:
    """As the exporter names an operator, or as it names the ONNX node."""
    return bool(re.search(rf"(aten\.|node_){node.target.overloadpacket.__name__}(?![a-z])", message))


def find_culprits(part: GraphModule, error: Error) -> dict[Node, str]:
    """Each with the reason. A probe takes a second or two, so those that the error names go first."""
    kinds = {
        node: kind_of(node)
        for node in part.graph.nodes
        if node.op == "call_function" and not find_obstacle(node)
    }
    examples = {kind: node for node, kind in kinds.items()}
    for is_named in True, False:
        reasons = {
            kind: reason
            for kind, node in examples.items()
            if _is_named(node, str(error)) == is_named and (reason := _probe(node))
        }
        if reasons:
            return {node: reasons[kind] for node, kind in kinds.items() if kind in reasons}
    return {}
