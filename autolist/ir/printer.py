"""A program as text. `docs/ir.md` explains the notation."""

from __future__ import annotations

import collections
import os
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from jax.extend.core import JaxprEqn, Literal, Var

from autolist.ir import motion, nodes, traversal
from autolist.ir.loop import Loop
from autolist.ir.program import Operand, Program
from autolist.runtime.core import avals

#: These only repeat what the types say, or tune XLA.
_UNSHOWN = frozenset(
    """new_dtype weak_type preferred_element_type shape new_sizes slice_sizes sizes sharding
    out_sharding""".split()
)


def show(program: Program) -> str:
    return "\n".join(_Printer().function("program", program))


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def _is_simple(value: object) -> bool:
    return all(map(_is_simple, value)) if type(value) is tuple else isinstance(value, int | float)


class _Printer:
    def __init__(self) -> None:
        self._numbers: dict[Var, int] = collections.defaultdict(lambda: len(self._numbers))

    def name(self, atom: Operand) -> str:
        if isinstance(atom, Literal):
            aval = avals.of(atom)
            is_scalar = not aval.shape and isinstance(aval.dtype, np.dtype)
            return str(np.asarray(atom.val, aval.dtype)) if is_scalar else "constant"
        return f"v{self._numbers[atom]}"

    def names(self, atoms: Iterable[Operand]) -> str:
        return ", ".join(map(self.name, atoms))

    def declared(self, *variables: Var) -> str:
        return ", ".join(f"{self.name(var)}: {var.aval.str_short(True)}" for var in variables)

    def function(self, title: str, program: Program) -> Iterator[str]:
        yield f"{title}({self.declared(*program.inputs)}):"
        yield from _indented(self.equations(program.eqns))
        yield f"  return {self.names(program.outputs)}".rstrip()

    def equations(self, eqns: Sequence[JaxprEqn]) -> Iterator[str]:
        for eqn in eqns:
            results = f"{self.declared(*eqn.outvars)} = " * bool(eqn.outvars)
            if (loop := nodes.loop_of(eqn)) is not None:
                first, *rest = self.loop(eqn, loop)
            else:
                first, *rest = self.branch(eqn) if nodes.is_node(eqn) else self.operation(eqn)
            yield results + first
            yield from _indented(rest)

    def operation(self, eqn: JaxprEqn) -> Iterator[str]:
        """A function such as `jnp.where` takes one line. JAX's control flow shows its bodies."""
        name, bodies = eqn.primitive.name, traversal.bodies(eqn)
        if motion.has_our_rule(eqn) and len(bodies[0].eqns) == 1:
            name, bodies = f"custom_jvp[{bodies[0].eqns[0].primitive.name}]", []
        elif name == "jit":
            name, bodies = f"jit[{eqn.params['name']}]", []
        elif not bodies:
            params = ((key, x) for key, x in eqn.params.items() if key not in _UNSHOWN)
            shown = " ".join(f"{key}={x}" for key, x in params if _is_simple(x) and x != ())
            name += f"[{shown}]" * bool(shown)
        yield f"{name}({self.names(eqn.invars)})"
        for body in bodies:
            yield from self.function("body", body)

    def loop(self, eqn: JaxprEqn, loop: Loop) -> Iterator[str]:
        operands, inputs, outputs = nodes.operands_of(eqn, eqn.invars), loop.inputs, loop.outputs
        limits = [str(loop.length)] * (loop.length is not None)
        limits += [] if operands.trips is None else [self.name(operands.trips)]
        count = f" {'at most ' * (not loop.is_fixed)}{' and '.join(limits)} times" * bool(limits)
        start = "" if operands.go is None else f" if {self.name(operands.go)}"
        place = f"  # {os.path.basename(loop.where[0])}:{loop.where[1]}" if loop.where else ""
        yield f"loop{count}{start}:{place}"
        used = loop.body.used()
        for role, var in ("counter", inputs.counter), ("active", inputs.active):
            yield from [f"{role} {self.declared(var)}"] if var in used else []
        for var, atom in zip(inputs.consts, operands.consts):
            yield f"const {self.declared(var)} = {self.name(atom)}"
        for var, atom, (first, step) in zip(inputs.rows, operands.arrays, loop.strides):
            yield f"row {self.declared(var)} in {self.name(atom)}[{first}::{step}]"
        for var, atom in zip(inputs.carry, operands.carry):
            yield f"carry {self.declared(var)} = {self.name(atom)}"
        yield from self.equations(loop.eqns)
        yield from [f"next {self.names(outputs.carry)}"] if outputs.carry else []
        for atom, head in zip(outputs.emitted, operands.heads):
            yield f"emit {self.name(atom)}" + ("" if head is None else f" after {self.name(head)}")
        yield from [] if outputs.go is None else [f"while {self.name(outputs.go)}"]

    def branch(self, eqn: JaxprEqn) -> Iterator[str]:
        (flag, *args), body = eqn.invars, eqn.params["body"]
        yield f"if {self.name(flag)}:"
        for var, atom in zip(body.inputs, args):
            yield f"const {self.declared(var)} = {self.name(atom)}"
        yield from self.equations(body.eqns)
        others = ["_" if k is None else self.name(args[k]) for k in eqn.params["fallbacks"]]
        yield from [f"yield {self.names(body.outputs)} else {', '.join(others)}"] if others else []
