"""The value of one of JAX's symbolic dimensions, such as `2*a + max(0, b - 2)`.

JAX keeps the structure of these private, but prints them in the syntax that `symbolic_shape` reads.
"""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
from jax import export

from autolist.runtime.numeric import arithmetic
from autolist.runtime.numeric.numbers import Number
from autolist.runtime.numeric.spans import Span

T = TypeVar("T")
#: An int, or a symbolic dimension, whose class is private.
Dim: TypeAlias = Any
Operations = Mapping[str, Callable[..., Any]]

_ON_NUMBERS: Operations = {
    "constant": int,
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "floordiv": lambda a, b: a // _not_zero(b),
    "mod": lambda a, b: a % _not_zero(b),
    "max": arithmetic.maximum,
    "min": arithmetic.minimum,
}
_ON_ARRAYS: Operations = {
    **_ON_NUMBERS,
    "floordiv": lambda a, b: a // jnp.where(b == 0, 1, b),
    "mod": lambda a, b: a % jnp.where(b == 0, 1, b),
    "max": jnp.maximum,
    "min": jnp.minimum,
}
_ON_SPANS: Operations = {
    "constant": Span.of,
    "Add": operator.add,
    "Sub": lambda a, b: a + b.scaled(-1),
    "Mult": operator.mul,
    "floordiv": Span.floordiv,
    "mod": Span.mod,
    "max": Span.maximum,
    "min": Span.minimum,
}


def is_open(dim: Dim) -> bool:
    return export.is_symbolic_dim(dim)


def _not_zero(divisor: int | Number) -> int | Number:
    """JAX takes it for granted. A call with a size that makes it 0 is run by itself."""
    return arithmetic.where(divisor == 0, 1, divisor)


@functools.lru_cache(maxsize=4096)
def _parsed(text: str) -> ast.expr:
    return ast.parse(text.replace("^", "**"), mode="eval").body


def symbols_in(dim: Dim) -> set[str]:
    names = {node.id for node in ast.walk(_parsed(str(dim))) if isinstance(node, ast.Name)}
    return names - _ON_SPANS.keys()


def _evaluated(dim: Dim, values: Mapping[str, T], operations: Operations) -> T:
    def visit(node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return values[name]
            case ast.Constant(value):
                return operations["constant"](value)
            case ast.UnaryOp(ast.USub(), operand):
                return operations["Sub"](operations["constant"](0), visit(operand))
            case ast.BinOp(base, ast.Pow(), ast.Constant(int(times))):
                return functools.reduce(operations["Mult"], [visit(base)] * times)
            case ast.BinOp(left, op, right):
                return operations[type(op).__name__](visit(left), visit(right))
            case ast.Call(ast.Name(name), args):
                return operations[name](*map(visit, args))
        raise ValueError(f"unexpected dimension: {dim}")

    return visit(_parsed(str(dim)))


def as_number(dim: Dim, values: Mapping[str, int | Number]) -> int | Number:
    return _evaluated(dim, values, _ON_NUMBERS)


def as_array(dim: Dim, values: Mapping[str, jax.Array]) -> jax.Array:
    return _evaluated(dim, values, _ON_ARRAYS)


def span(dim: Dim, values: Mapping[str, Span]) -> Span:
    return _evaluated(dim, values, _ON_SPANS)
