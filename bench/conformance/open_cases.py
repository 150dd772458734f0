"""Rewrites one of ONNX's test cases so that its inputs' dimensions are open."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import onnx


@dataclass
class Opening:
    """Each dimension has a name of its own, until a refusal shows that the case needs something else."""

    shapes: dict[str, list[int]]  # of the inputs
    is_shared: bool = False  # equal lengths have one name
    keeps_ones: bool = False  # a length of 1 is fixed, since an open one does not broadcast
    fixed: set[str] = field(default_factory=set)  # names that an error asked to fix

    def names(self) -> dict[tuple[str, int], str]:
        """By input and axis, without the lengths of 1 that are kept."""
        return {
            (name, axis): f"length_{length}" if self.is_shared else f"input{number}_axis{axis}"
            for number, (name, shape) in enumerate(self.shapes.items())
            for axis, length in enumerate(shape)
            if not (self.keeps_ones and length == 1)
        }

    def write(self, source: Path, path: Path) -> None:
        model, names = onnx.load(source), self.names()
        for value in (value for value in model.graph.input if value.name in self.shapes):
            declared = value.type.tensor_type.shape
            declared.Clear()
            declared.SetInParent()
            for axis, length in enumerate(self.shapes[value.name]):
                name = names.get((value.name, axis))
                declared.dim.add(
                    **{"dim_param": name} if name and name not in self.fixed else {"dim_value": length}
                )

        del model.graph.value_info[:]
        for value in model.graph.output:
            for dimension in value.type.tensor_type.shape.dim:
                dimension.Clear()
        onnx.save(model, path)

    def keep_ones(self) -> bool:
        """Returns whether that changes anything."""
        before, self.keeps_ones = self.names(), True
        return self.names() != before

    def relax(self, error: str) -> bool:
        """Leaves less open, after apply-best has refused the case. Returns False if it cannot."""
        still_open = set(self.names().values()) - self.fixed
        if asked := set(re.findall(r"--dim (\w+)=", error)) & still_open:
            self.fixed |= asked
            return True
        if self.keep_ones():
            return True
        if self.is_shared or self.fixed:
            return False
        self.is_shared = True
        return len(set(self.names().values())) < len(still_open)

    def had_to_fix(self, inputs: list[str]) -> list[str]:
        """Those dimensions of these inputs that an error asked to fix."""
        names = self.names().items()
        return [f"{owner}[{axis}]" for (owner, axis), name in names if owner in inputs and name in self.fixed]
