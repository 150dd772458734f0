"""Runs a part: in the library for its current weights, or else in PyTorch."""

# ruff: noqa: ANN401 (PyTorch is not there for the type check)

import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import NoneType
from typing import Any

from torch.fx import GraphModule, Node
from torch.utils._python_dispatch import _disable_current_modes

from .._library import Error
from .._programs import Option
from .comparison import Comparison
from .culprits import find_culprits, reason_of
from .instances import Instances
from .lowering import Lowered, Signature
from .notices import say_once
from .operators import SCALARS, find_obstacle, find_weights, producer_of, value_of
from .partition import is_free, partition
from .runner import Runner

_building = threading.RLock()  # PyTorch's exporter changes global state


def compile_parts(graph: GraphModule, options: Mapping[str, Option]) -> Callable[..., Any]:
    obstacles = {
        node: obstacle
        for node in graph.graph.nodes
        if node.op == "call_function" and producer_of(node) is node and not is_free(node)
        if (obstacle := find_obstacle(node))
    }
    return _split(graph, obstacles, options)


def _split(
    graph: GraphModule, obstacles: Mapping[Node, str], options: Mapping[str, Option]
) -> Callable[..., Any]:
    def make_part(part: GraphModule) -> Callable[..., Any]:
        own = _Part(part, options)
        return lambda *arguments: own.run(arguments)  # a graph's code can name a function, but no method

    outer = partition(graph, obstacles, make_part).forward
    notices = deque(
        f"{node.target} runs in PyTorch: {obstacle}"
        for node, obstacle in obstacles.items()
        if not isinstance(value_of(node), (*SCALARS, NoneType))
    )

    def run(*arguments: object) -> Any:
        if notices:  # only now, since the backend may yet leave the whole graph to PyTorch
            for notice in notices.copy():
                say_once(notice)
            notices.clear()
        return outer(*arguments)

    return run


class _Part:
    def __init__(self, graph: GraphModule, options: Mapping[str, Option]) -> None:
        self._graph, self._options = graph, options
        self._signature = Signature(graph)
        self._lowered: Lowered | None = None
        self._replacement: Callable[..., Any] | None = None  # once the library has proved impossible
        self._comparison = Comparison(graph, options, has_open_sizes=bool(self._signature.typical))
        self._instances = Instances(find_weights(graph), bool(options.get("frozen")))

    def run(self, arguments: Sequence[Any]) -> Any:
        runner = None if self._replacement else self._instances.find(arguments) or self._renew(arguments)
        if not runner:
            assert self._replacement
            return self._replacement(*arguments)
        try:
            results = runner(arguments)
        except (Error, ValueError) as error:
            results = self._graph.forward(*arguments)  # for a bad input, this raises what callers expect
            say_once("some calls run in PyTorch, since the library refuses them", reason_of(error))
            return results

        if self._comparison.is_done or self._comparison.accepts(arguments, results):
            return results
        self._leave_to_pytorch("its library's result differs from PyTorch's")
        return self._graph.forward(*arguments)

    def _renew(self, arguments: Sequence[Any]) -> Runner | None:
        # AOTAutograd watches a first call through a dispatch mode, under which nothing can be exported.
        with _building, _disable_current_modes():
            if self._replacement:  # another thread was first
                return None
            try:
                self._lowered = self._lowered or Lowered(self._graph, self._signature)
                build = partial(Runner, self._lowered, options=self._options)
                return self._instances.find(arguments) or self._instances.add(arguments, build)
            except Error as error:
                if self._options.get("require_tuned"):
                    raise
                if obstacles := find_culprits(self._graph, error):
                    self._replacement = _split(self._graph, obstacles, self._options)
                else:
                    self._leave_to_pytorch(reason_of(error))
                return None

    def _leave_to_pytorch(self, reason: str) -> None:
        say_once(f"a graph runs in PyTorch: {reason}")
        self._replacement = self._graph.forward
        self._instances = Instances([])
