"""Cuts a functional graph into parts for libraries, between the nodes that stay in PyTorch.

A part is a run of consecutive nodes. Views and arithmetic on sizes cost nothing, so they belong to no part,
and are repeated wherever they are read. Thus a part gives only fresh, dense tensors, outputs alias each other
as they do in PyTorch, and a transposed weight is still a constant.
"""

# ruff: noqa: ANN401 (PyTorch is not there for the type check)

from collections.abc import Callable, Collection, Iterable
from itertools import groupby
from operator import getitem
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node, Proxy
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from .operators import IS_WEIGHT, aten, find_obstacle, is_size, is_view, producer_of, value_of

# A library chooses its own layouts, so a view there need not be possible without a copy.
_IN_A_PART = {
    aten.view.default: aten.reshape.default,
    aten._unsafe_view.default: aten.reshape.default,
    aten.lift_fresh_copy.default: aten.clone.default,
}


def is_free(node: Node) -> bool:
    if node.op != "call_function":
        return False
    return is_size(node) or (is_view(node) and not find_obstacle(producer_of(node)))


class _Extraction:
    """A part as a graph of its own. `sources` are the nodes of the whole graph that give its arguments."""

    def __init__(self, whole: Graph, members: Iterable[Node], refused: Collection[Node]) -> None:
        self.graph, self.sources = Graph(), list[Node]()
        self._copies: dict[Node, Any] = {}
        self._refused = refused
        self._tracer = torch.fx.proxy.GraphAppendingTracer(self.graph)
        self._symbols: dict[Any, Node] = {}
        for node in whole.nodes:
            if is_size(node):
                self._symbols.setdefault(value_of(node).node.expr, node)

        for node in members:
            self._copy(node)

    def _copy(self, node: Node) -> Node:
        copy = self._copies[node] = self.graph.node_copy(node, self.read)
        copy.target = _IN_A_PART.get(copy.target, copy.target)
        return copy

    def read(self, node: Node) -> Any:
        if node not in self._copies:
            if is_size(node):
                self._copies[node] = self._compute_size(value_of(node))
            elif is_free(node) and producer_of(node) not in self._refused:
                self._copy(node)
            else:
                self._add_argument(node)
        return self._copies[node]

    def _add_argument(self, node: Node) -> None:
        earlier = self._copies[self.sources[-1]].next if self.sources else None
        with self.graph.inserting_before(earlier):
            copy = self._copies[node] = self.graph.placeholder(f"x{len(self.sources)}")
        copy.meta = {"val": value_of(node), IS_WEIGHT: node.op == "get_attr" or node.meta.get(IS_WEIGHT)}
        self.sources.append(node)

    def _compute_size(self, size: Any) -> Any:
        """From the symbols, so that the compiler sees how the sizes are related."""
        symbols = {}
        for symbol in sorted(size.node.expr.free_symbols, key=str):
            source = self._symbols[symbol]
            if source not in self._copies:
                self._add_argument(source)
            symbols[symbol] = Proxy(self._copies[source], self._tracer)
        result = sympy_interp(PythonReferenceAnalysis, symbols, size.node.expr)
        if not isinstance(result, Proxy):
            return result
        result.node.meta["val"] = size
        return result.node


def extract(
    members: list[Node], results: list[Node], refused: Collection[Node]
) -> tuple[GraphModule, list[Node]]:
    """The part, and the nodes that give its arguments."""
    extraction = _Extraction(members[0].graph, members, refused)
    extraction.graph.output(tuple(map(extraction.read, results)))
    return GraphModule({}, extraction.graph), extraction.sources


def _read_outside(node: Node, members: Collection[Node]) -> bool:
    return any(
        user not in members and (not is_free(user) or _read_outside(user, members)) for user in node.users
    )


def partition(
    whole: GraphModule, refused: Collection[Node], make_part: Callable[[GraphModule], Callable[..., Any]]
) -> GraphModule:
    """Returns a graph that runs the refused nodes itself, and calls what `make_part` gives for the rest."""
    outer, copies = Graph(), dict[Node, Node]()

    def read(node: Node) -> Node:
        if node not in copies:
            copies[node] = outer.node_copy(node, read)
        return copies[node]

    def is_taken(node: Node) -> bool:
        return node.op == "call_function" and producer_of(node) not in refused

    def call_part(members: list[Node]) -> None:
        inside = set(members)
        results = [node for node in members if _read_outside(node, inside)]
        if results:
            part, sources = extract(members, results, refused)
            call = outer.call_function(make_part(part), tuple(map(read, sources)))
            copies.update({own: outer.call_function(getitem, (call, n)) for n, own in enumerate(results)})

    placed = [node for node in whole.graph.nodes if node.op != "get_attr" and not is_free(node)]
    for taken, nodes in groupby(placed, is_taken):
        if taken:
            call_part(list(nodes))
        else:
            for node in nodes:
                read(node)
    return GraphModule(whole, outer)
