"""`a + b` -> `al.add(a, b)`, so that the user's operator methods are converted too."""

from __future__ import annotations

import gast

from autolist.converters import tree
from autolist.converters.context import Pass
from autolist.converters.tree import Node

_NAMES = {
    gast.Add: "add",
    gast.Sub: "sub",
    gast.Mult: "mul",
    gast.MatMult: "matmul",
    gast.Div: "truediv",
    gast.FloorDiv: "floordiv",
    gast.Mod: "mod",
    gast.Pow: "power",
    gast.LShift: "lshift",
    gast.RShift: "rshift",
    gast.BitAnd: "bit_and",
    gast.BitOr: "bit_or",
    gast.BitXor: "bit_xor",
    gast.USub: "neg",
    gast.UAdd: "pos",
    gast.Invert: "invert",
}
#: Python's parser stops at 200 open brackets, so a longer sum than this is not nested as calls.
_LONGEST_NESTED = 32


def _is_constant(node: Node) -> bool:
    return all(isinstance(x, gast.Constant | gast.BinOp | gast.UnaryOp) for x in tree.walk(node))


class Arithmetic(Pass):
    def visit_UnaryOp(self, node: Node) -> Node:
        if _is_constant(node):
            return node
        return self.expression(f"al.{_NAMES[type(node.op)]}(X)", node, X=self.visit(node.operand))

    def visit_BinOp(self, node: Node) -> Node:
        if _is_constant(node):
            return node
        chain = [node]
        while isinstance(chain[-1].left, gast.BinOp) and not _is_constant(chain[-1].left):
            chain.append(chain[-1].left)
        result = self.visit(chain[-1].left)
        for step in chain:
            step.right = self.visit(step.right)
        if len(chain) > _LONGEST_NESTED:
            chain[-1].left = self.expression("al.Chain(X)", result, X=result)
            return self.expression("X.value", node, X=node)
        for step in reversed(chain):
            result = self.expression(
                f"al.{_NAMES[type(step.op)]}(A, B)", step, A=result, B=step.right
            )
        return result
