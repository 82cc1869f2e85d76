"""From a jaxpr to a routine, or to the reason why it cannot be a kernel."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import jax
import numpy as np
from jax import lax
from jax.core import ShapedArray
from jax.extend import core
from jax.extend.core import JaxprEqn, Literal, Var

from autolist.backends.codegen import accumulation, expansions
from autolist.backends.codegen.arrays import arithmetic, complex_numbers, control, values
from autolist.backends.codegen.instructions import ADD_BLOCK, Instruction, Routine, Unsuitable
from autolist.backends.target import Platform
from autolist.ir.program import Operand, Program, expanded
from autolist.runtime.core import avals

KERNEL = "autolist_kernel"
#: These only run the jaxpr in one of their parameters.
_CALLS = frozenset("jit closed_call eval_jaxpr remat2 custom_jvp_call custom_vjp_call".split())
#: These give their first operands.
_IDENTITIES = frozenset(
    "copy stop_gradient name stage random_clone autolist_any_example autolist_batched_like".split()
)
#: A larger constant belongs in XLA's memory, and not in the text of a kernel.
_LARGEST_CONSTANT = 2**16
_MODES = lax.GatherScatterMode


def routine_of(program: Program, platform: Platform = "cpu") -> Routine:
    """Raises `Unsuitable` if there is none."""
    if any(eqn.effects for eqn in program.eqns):
        raise Unsuitable("it has an effect, such as `print`")
    routine = accumulation.in_place(_routine(platform, program, ()))
    for atom in *routine.inputs, *routine.outputs:
        _require_type(atom)
    for step in routine.every_instruction():
        _require_code(step)
    return routine


def _routine(platform: Platform, program: Program, consts: Sequence[object]) -> Routine:
    inputs = [Var(var.aval) for var in program.inputs[len(consts) :]]
    steps: list[Instruction] = []
    outputs = _inline(platform, program, [*_literals(program, consts), *inputs], steps)
    return Routine(inputs, steps, outputs).pruned()


def _literals(program: Program, consts: Sequence[object]) -> list[Operand]:
    return [Literal(value, var.aval) for var, value in zip(program.inputs, consts)]


def _opened(jaxpr: core.Jaxpr | core.ClosedJaxpr) -> tuple[Program, Sequence[object]]:
    inner = jaxpr.jaxpr if isinstance(jaxpr, core.ClosedJaxpr) else jaxpr
    return Program.of(inner), getattr(jaxpr, "consts", ())


def _inline(
    platform: Platform, program: Program, args: Sequence[Operand], steps: list[Instruction]
) -> list[Operand]:
    names = dict(zip(program.inputs, args, strict=True))

    def read(atoms: Sequence[Operand]) -> list[Operand]:
        return [atom if isinstance(atom, Literal) else names[atom] for atom in atoms]

    for eqn in program.eqns:
        if eqn.outvars:
            results = _add(platform, eqn, read(eqn.invars), steps)
            names.update(zip(eqn.outvars, results, strict=True))
    return read(program.outputs)


def _add(
    platform: Platform, eqn: JaxprEqn, args: list[Operand], steps: list[Instruction]
) -> Sequence[Operand]:
    name, params = eqn.primitive.name, eqn.params
    if name in _IDENTITIES:
        return args[: len(eqn.outvars)]
    if name == "optimization_barrier":
        return [_behind_barrier(atom, steps) for atom in args]
    if name == "autolist_if_batched" and not avals.of(eqn.outvars[0]).shape:
        return [Literal(np.True_, eqn.outvars[0].aval)]
    if name == "select_n" and (case := _settled(*args)) is not None:
        return [case]
    if (called := _called(eqn, args)) is not None:
        program, consts = _opened(called[0])
        return _inline(platform, program, [*_literals(program, consts), *called[1]], steps)
    if (definition := _definition(eqn)) is not None:
        for atom in *args, *eqn.outvars:
            _require_type(atom)
        inputs = [Var(atom.aval) for atom in args]
        # Whatever the user's settings, the types are the operands' own.
        with eqn.ctx.manager, jax.enable_x64(True), jax.numpy_dtype_promotion("standard"):
            program = expanded(functools.partial(definition, eqn), inputs)
        return _inline(platform, program, args, steps)
    jaxprs = []
    if name == "scan":
        jaxprs, params = [params["jaxpr"]], params | _roles(eqn)
    elif name == "while":
        jaxprs = [params["cond_jaxpr"], params["body_jaxpr"]]
    elif name == "cond":
        jaxprs = params["branches"]
    elif name == "platform_index":
        places = list(enumerate(params["platforms"]))
        chosen = [k for k, names in places if names and platform in names]
        chosen += [k for k, names in places if names is None]
        if chosen:
            return [Literal(np.int32(chosen[0]), eqn.outvars[0].aval)]
    outputs = [Var(var.aval) for var in eqn.outvars]
    bodies = [_routine(platform, *_opened(jaxpr)) for jaxpr in jaxprs]
    steps.append(Instruction(name, params, args, outputs, bodies))
    return outputs


def _behind_barrier(atom: Operand, steps: list[Instruction]) -> Operand:
    """A kernel only ever reorders a sum of scalars, so nothing else needs a barrier.

    Arithmetic on Python's floats has one around each operation, which keeps it in Python's order.
    """
    if isinstance(atom, Literal) or avals.of(atom).shape or not avals.is_inexact(atom.aval):
        return atom
    steps.append(Instruction("barrier", {}, [atom], [Var(atom.aval)]))
    return steps[-1].outputs[0]


def _settled(which: Operand, *cases: Operand) -> Operand | None:
    """The case that a select is known to give. The others then need not be kept until here."""
    if isinstance(which, Literal) and not np.ndim(which.val) and 0 <= which.val < len(cases):
        return cases[int(which.val)]
    return cases[0] if all(case is cases[0] for case in cases) else None


def _called(
    eqn: JaxprEqn, args: list[Operand]
) -> tuple[core.Jaxpr | core.ClosedJaxpr, list[Operand]] | None:
    """The jaxpr that the equation runs once, with its arguments."""
    name, params = eqn.primitive.name, eqn.params
    if name == KERNEL:
        return params["by_example"] or params["jaxpr"], args
    if name in _CALLS:
        return params.get("call_jaxpr") or params["jaxpr"], args
    if name == "custom_linear_solve":
        counts = params["const_lengths"]
        own = args[counts.matvec + counts.vecmat :][: counts.solve]
        return params["jaxprs"].solve, [*own, *args[sum(counts) :]]
    if name == "cond" and isinstance(args[0], Literal):
        if 0 <= (taken := int(args[0].val)) < len(params["branches"]):
            return params["branches"][taken], args[1:]
    return None


def _definition(eqn: JaxprEqn) -> expansions.Definition | None:
    name, params = eqn.primitive.name, eqn.params
    if name == "while" and params["cond_jaxpr"].out_avals[0].shape:
        return expansions.while_any
    if name == "conj" and avals.of(eqn.invars[0]).dtype.kind != "c":
        return lambda _, x: [lax.complex(x, lax.full_like(x, 0))]
    if name == "reshape" and params["dimensions"] is not None:
        return lambda _, x: [lax.transpose(x, params["dimensions"]).reshape(params["new_sizes"])]
    if name == ADD_BLOCK and not params.get("batches"):
        return None
    return expansions.DEFINITIONS.get(name)


def _roles(scan: JaxprEqn) -> dict[str, int]:
    """How many of a scan's operands are constants, and how many are its carry."""
    if "num_carry" in scan.params:
        return {"consts": scan.params["num_consts"], "carried": scan.params["num_carry"]}
    consts, carry, _ = scan.params["ft_in"].unpack()
    return {"consts": len(consts), "carried": len(carry)}


def _require_type(atom: Operand) -> None:
    aval = atom.aval
    if not (isinstance(aval, ShapedArray) and values.has_type(aval)):
        raise Unsuitable(f"there is no native code for {getattr(aval, 'dtype', aval)}")
    if not all(isinstance(n, int) and n > 0 for n in aval.shape):
        raise Unsuitable("it has an array that is empty, or of a symbolic size")
    if not aval.sharding.mesh.empty:
        raise Unsuitable("it is on a mesh of devices")
    if isinstance(atom, Literal) and (
        isinstance(atom.val, jax.core.Tracer)
        or values.is_key(aval)
        or aval.size > _LARGEST_CONSTANT
    ):
        raise Unsuitable("a function that it calls has a large constant, or a constant key")


def _require_code(step: Instruction) -> None:
    for atom in *step.inputs, *step.outputs, *(x for body in step.bodies for x in body.outputs):
        _require_type(atom)
    if step.name not in control.EMITTERS or _is_unusual(step):
        raise Unsuitable(f"there is no native code for `{step.name}`")
    is_covered = step.name in complex_numbers.GENERAL or step.name in complex_numbers.OPERATIONS
    if not is_covered and arithmetic.is_complex(step):
        raise Unsuitable(f"there is no native code for `{step.name}` of complex numbers")


def _is_unusual(step: Instruction) -> bool:
    """Whether its parameters ask for something that its code does not do."""
    name, params = step.name, step.params
    if name == "gather" or name.startswith("scatter"):
        modes = _MODES.CLIP, _MODES.FILL_OR_DROP, _MODES.PROMISE_IN_BOUNDS
        fills_keys = params["mode"] == _MODES.FILL_OR_DROP and values.is_key(step.result)
        applies = name == "scatter" and params["update_jaxpr"] is not None
        return params["mode"] not in modes or applies or (name == "gather" and fills_keys)
    if name == "bitcast_convert_type":
        return step.operand(0).shape != step.result.shape or values.kind_of(step.result) == "b"
    if name == "dot_general":
        return not isinstance(params["precision"], tuple | None)
    if name in ("pow", "integer_pow"):
        is_whole = name == "integer_pow" and params["y"] >= 0
        return values.kind_of(step.result) not in "fc" and not is_whole
    return params.get("accuracy") is not None or any(
        values.is_key(avals.of(x)) for x in step.inputs if name == "sort"
    )
