"""Traced code as a plain list of equations, which can be cut up, joined and run again."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend import core, source_info_util
from jax.extend.core import JaxprEqn, Literal, Var
from jax.typing import DTypeLike

from autolist import causes
from autolist.runtime.core import avals, buffer
from autolist.runtime.core.refusal import Refusal

Operand: TypeAlias = Var | Literal


@dataclasses.dataclass(frozen=True, eq=False)
class Program:
    inputs: Sequence[Var]
    eqns: Sequence[JaxprEqn]
    outputs: Sequence[Any]

    @staticmethod
    def of(jaxpr: core.Jaxpr) -> Program:
        return Program([*jaxpr.constvars, *jaxpr.invars], jaxpr.eqns, jaxpr.outvars)

    def __call__(self, *args: object) -> list[Any]:
        return self.interpret(bind, args)

    def interpret(
        self, evaluate: Callable[[JaxprEqn, list[Array]], Sequence[Array]], args: Sequence[object]
    ) -> list[Array]:
        """Run it, with `evaluate` giving each equation's results from its operands."""
        values = dict(zip(self.inputs, args, strict=True))
        for eqn in self.eqns:
            values.update(zip(eqn.outvars, evaluate(eqn, read(values, eqn.invars)), strict=True))
        return read(values, self.outputs)

    def pruned(self) -> Program:
        """Without the equations that neither feed an output nor have an effect."""
        return Program(self.inputs, self.feeding(self.outputs, effects=True), self.outputs)

    def feeding(self, atoms: Iterable[Any], effects: bool = False) -> list[Any]:
        """The equations that `atoms` are computed by."""
        live, kept = set(variables(atoms)), []
        for eqn in reversed(self.eqns):
            if (effects and eqn.effects) or not live.isdisjoint(eqn.outvars):
                kept.append(eqn)
                live.update(variables(eqn.invars))
        return kept[::-1]

    def fed_by(self, sources: set[Any]) -> list[Any]:
        """The equations that depend on `sources`."""
        reached, kept = set(sources), []
        for eqn in self.eqns:
            if not reached.isdisjoint(variables(eqn.invars)):
                kept.append(eqn)
                reached.update(eqn.outvars)
        return kept

    def reached_from(self, sources: set[Var]) -> set[Var]:
        """`sources`, and every value that depends on them."""
        return sources.union(*(eqn.outvars for eqn in self.fed_by(sources)))

    def cut(self, early: Sequence[Any]) -> tuple[Program, Program]:
        """Two programs to run in turn: `early`, which needs no other equation, and the rest."""
        chosen = set(map(id, early))
        first = [eqn for eqn in self.eqns if id(eqn) in chosen]
        rest = Program([], [eqn for eqn in self.eqns if id(eqn) not in chosen], self.outputs)
        used = rest.used()
        passed = [
            var
            for var in (*self.inputs, *(var for eqn in first for var in eqn.outvars))
            if var in used
        ]
        return Program(self.inputs, first, passed), Program(passed, rest.eqns, self.outputs)

    def used(self) -> set[Any]:
        return {*variables(self.outputs), *(v for eqn in self.eqns for v in variables(eqn.invars))}


def variables(atoms: Iterable[Any]) -> list[Any]:
    return [atom for atom in atoms if not isinstance(atom, core.Literal)]


def read(values: dict[Any, Any], atoms: Iterable[Any]) -> list[Any]:
    return [atom.val if isinstance(atom, core.Literal) else values[atom] for atom in atoms]


@contextlib.contextmanager
def as_traced(eqn: JaxprEqn) -> Iterator[None]:
    """The source location, names and settings under which an equation was first traced."""
    names = source_info_util.current_name_stack() + eqn.source_info.name_stack
    with (
        source_info_util.user_context(eqn.source_info.traceback, name_stack=names),
        eqn.ctx.manager,
    ):
        yield


def bind(eqn: JaxprEqn, args: Sequence[object]) -> Sequence[Array]:
    """Run one equation again."""
    with as_traced(eqn):
        result = eqn.primitive.bind(*args, **eqn.primitive.get_bind_params(eqn.params))
    return result if eqn.primitive.multiple_results else [result]


def traced_on(fn: Callable[..., Sequence[Array]], types: Iterable[object]) -> core.ClosedJaxpr:
    """The trace of `fn` on arguments of exactly these types."""
    is_x64 = jax.enable_x64.value

    def traced(*args: Array) -> Sequence[Array]:
        with jax.enable_x64(is_x64):
            return fn(*args)

    with jax.enable_x64(True):  # Or 64-bit inputs would be narrowed.
        return jax.make_jaxpr(traced)(*types)


def expanded(fn: Callable[..., Sequence[Array]], inputs: Sequence[Operand]) -> Program:
    """The trace of `fn(*inputs)`, to go into the program that has those inputs."""
    closed = traced_on(fn, [atom.aval for atom in inputs])
    jaxpr = closed.jaxpr
    consts = [Literal(value, var.aval) for var, value in zip(jaxpr.constvars, closed.consts)]
    names = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *inputs], strict=True))
    return _renamed(Program(variables(inputs), jaxpr.eqns, jaxpr.outvars), names)


def spliced(
    fn: Callable[..., Sequence[Array]], inputs: Sequence[Operand], outputs: Sequence[Var]
) -> list[JaxprEqn]:
    """Equations that compute `outputs` as `fn(*inputs)`, which must make each of them anew."""
    with jax.enable_x64(True):
        part = expanded(fn, inputs)
    return list(_renamed(part, dict(zip(part.outputs, outputs, strict=True))).eqns)


def renamed(atoms: Sequence[Operand], names: Mapping[Var, Operand]) -> list[Any]:
    return [names.get(atom, atom) if isinstance(atom, Var) else atom for atom in atoms]


def _renamed(program: Program, names: Mapping[Var, Operand]) -> Program:
    eqns = [
        eqn.replace(invars=renamed(eqn.invars, names), outvars=renamed(eqn.outvars, names))
        for eqn in program.eqns
    ]
    return Program(program.inputs, eqns, renamed(program.outputs, names))


def opaque(values: Sequence[Any]) -> list[Any]:
    """The values, with lifted literals kept from turning back into constants of nested jaxprs."""
    return [
        value
        if isinstance(value, jax.Array | jax.Ref) or np.ndim(value)
        else lax.optimization_barrier(value)
        for value in values
    ]


def require_unfolded() -> None:
    """JAX may be told to run at once what has no traced operand, and then nothing is staged."""
    if jax.config.eager_constant_folding:  # type: ignore[attr-defined]
        raise Refusal(causes.FOLDED)


#: The identities of JAX's traces for each `Tracing` in progress.
_open: set[int] = set()
_is_tracing = contextvars.ContextVar("is_tracing", default=False)


def is_in_a_body() -> bool:
    """Whether this thread is inside a `Tracing`, under a transformation or not."""
    return _is_tracing.get()


def is_our_trace() -> bool:
    """Whether the next equation would go straight into a `Tracing`, under no transformation."""
    return id(core.find_top_trace(())) in _open


class Tracing:
    """One trace. Its inputs are declared as they turn up, even from inside nested traces."""

    def __init__(self) -> None:
        self._placeholders: list[Any] = []
        self._trace: object = None

    def run(self, fn: Callable[[], Sequence[Any]]) -> Traced:
        # JAX keeps what it traces in a cycle, which would keep the user's arrays alive with `fn`.
        pending = [fn]

        def traced() -> tuple[list[Any], Sequence[Any]]:
            self._trace = core.find_top_trace(())
            _open.add(id(self._trace))
            outputs = pending.pop()()
            return self._placeholders, outputs

        token = _is_tracing.set(True)
        try:
            # A plan keeps this trace's values, which is no leak: they never meet another trace.
            with jax.check_tracer_leaks(False):
                closed = jax.make_jaxpr(traced)()
        finally:
            _is_tracing.reset(token)
            _open.discard(id(self._trace))
            self._trace = None
        jaxpr, count = closed.jaxpr, len(self._placeholders)
        declared = dict(zip(map(id, self._placeholders), jaxpr.outvars[:count], strict=True))
        inputs = set(declared.values())
        eqns = [eqn for eqn in jaxpr.eqns if inputs.isdisjoint(eqn.outvars)]
        program = Program([], eqns, jaxpr.outvars[count:]).pruned()
        return Traced(program, dict(zip(jaxpr.constvars, closed.consts, strict=True)), declared)

    def like(self, value: object) -> jax.Array:
        """A new input of the same type as `value`."""
        require_unfolded()
        with core.set_current_trace(self._trace):
            self._placeholders.append(lax.optimization_barrier(value))
        return self._placeholders[-1]

    def row_of(self, array: jax.Array) -> jax.Array:
        """A new input of the type of one row of `array`."""
        with core.set_current_trace(self._trace):
            return self.like(buffer.read(array, np.int32(0)))

    def blank(self, shape: tuple[int, ...], dtype: DTypeLike) -> jax.Array:
        with core.set_current_trace(self._trace):
            return self.like(buffer.allocate(shape, dtype))


@dataclasses.dataclass(frozen=True)
class Traced:
    """A finished trace, whose inputs have yet to be put in order."""

    program: Program
    #: The values from outside that it closed over.
    captured: dict[Any, Any]
    _declared: dict[int, Any]

    def variable(self, placeholder: jax.Array) -> Var:
        return self._declared[id(placeholder)]

    def closed(
        self, placeholders: Sequence[Any], lift: Sequence[Any] = ()
    ) -> tuple[Program, list[Any]]:
        """The program, which takes the values returned beside it and then the placeholders.

        Literals whose dtype is under one of `lift` become values too, so that one compiled
        program serves whatever they are.
        """
        used = self.program.used()
        captured = {var: value for var, value in self.captured.items() if var in used}

        def lifted(atom: Operand) -> Operand:
            aval = avals.of(atom)
            if isinstance(atom, core.Literal) and any(
                jnp.issubdtype(aval.dtype, kind) for kind in lift
            ):
                variable = core.Var(aval)
                captured[variable] = atom.val
                return variable
            return atom

        eqns, outputs = self.program.eqns, self.program.outputs
        if lift:
            eqns = [eqn.replace(invars=[lifted(atom) for atom in eqn.invars]) for eqn in eqns]
            outputs = [lifted(atom) for atom in outputs]
        inputs = [*captured, *map(self.variable, placeholders)]
        return Program(inputs, eqns, outputs), list(captured.values())
