"""Running a whole program on NumPy's arrays, without XLA.

XLA copies each argument that is not aligned as it likes, and cannot write into one. Kernels take
the arrays as they are. Between them, large products go to NumPy, and so to its BLAS.
"""

from __future__ import annotations

import functools
import itertools
import math
import struct
from collections.abc import Mapping, Sequence

import numpy as np
from jax.extend.core import Literal, Var

from autolist.backends.codegen import costs, flatten
from autolist.backends.codegen.arrays.values import is_key
from autolist.backends.codegen.instructions import Instruction, Routine, Unsuitable
from autolist.backends.cpu import compiler, handler, machine
from autolist.ir.program import Operand, Program, variables
from autolist.runtime.core import avals

Array = np.ndarray[tuple[int, ...], np.dtype[np.generic]]
Values = dict[Var, Array]
#: NumPy does these without moving an element, so a product reads its operands where they are.
_VIEWS = frozenset(["transpose", "reshape", "squeeze"])
#: The bytes of temporaries that a kernel keeps from one call to the next.
_MOST_KEPT = 2**22


class Standalone:
    """A program that takes `consts` and then its arguments. Raises `Unsuitable` if it needs XLA.

    `replacing` has, for each argument that the caller will overwrite, the output to put there.
    Where it can, the program does that itself, and the output is then that very argument.
    """

    def __init__(
        self, program: Program, consts: Sequence[object], replacing: Mapping[int, int]
    ) -> None:
        routine = flatten.routine_of(program)
        made = (var for step in routine.instructions for var in step.outputs)
        if any(is_key(avals.of(var)) for var in (*routine.inputs, *made)):
            raise Unsuitable("it has keys, which are not arrays of NumPy's")
        args = routine.inputs[len(consts) :]
        self._inputs = [(var, avals.of(var).dtype) for var in args]
        self._consts = {x: np.asarray(y, avals.of(x).dtype) for x, y in zip(routine.inputs, consts)}
        steps, self._outputs = _plan(routine, {args[j]: k for j, k in replacing.items()})
        readers = {var: step for step in steps for var in step.inputs if var not in self._outputs}
        #: Each step, and the arrays that can be freed after it.
        self._steps = [(step, [x for x in step.inputs if readers.get(x) is step]) for step in steps]
        kernels = [step for step in steps if isinstance(step, _Kernel)]
        #: The arguments that it may write into.
        self.overwritten = [j for j in replacing if any(args[j] in x.overwritten for x in kernels)]
        self.bytes = sum(kernel.bytes for kernel in kernels)

    def __call__(self, args: Sequence[object]) -> list[Array]:
        values = self._consts.copy()
        for (var, dtype), arg in zip(self._inputs, args):
            values[var] = np.asarray(arg, dtype)
        for step, spent in self._steps:
            step.run(values)
            for var in spent:
                del values[var]
        return [values[var] for var in self._outputs]


def _plan(
    routine: Routine, replacing: Mapping[Var, int]
) -> tuple[list[_Kernel | _ByNumpy], list[Var]]:
    """The steps, and the outputs, each of which is an array of its own."""
    for_numpy, outputs, last = _left_to_numpy(routine), list[Var](), dict[Var, Operand]()
    products = {step.outputs[0] for step in for_numpy if step.name == "dot_general"}
    for atom in routine.outputs:
        if isinstance(atom, Var) and atom in products and atom not in outputs:
            outputs.append(atom)
        else:
            outputs.append(Var(atom.aval))
            last[outputs[-1]] = atom
    groups = [list(x) for _, x in itertools.groupby(routine.instructions, for_numpy.__contains__)]
    tail = groups.pop() if groups and groups[-1][0] not in for_numpy else []
    steps: list[_Kernel | _ByNumpy] = []
    for k, group in enumerate(groups, 1):
        if group[0] in for_numpy:
            steps += map(_ByNumpy, group)
        else:
            later = (x for step in itertools.chain(*groups[k:], tail) for x in step.inputs)
            needed = set(variables([*later, *routine.outputs]))
            results = {var: var for step in group for var in step.outputs if var in needed}
            steps.append(_Kernel(group, results, {}))
    # With a view of it about, an argument must stay as it is to the end.
    viewed = variables([step.inputs[0] for step in for_numpy if step.name in _VIEWS])
    replaced = {
        x: outputs[k] for x, k in replacing.items() if x not in viewed and outputs[k] in last
    }
    return steps + [_Kernel(tail, last, replaced)] if last else steps, outputs


def _left_to_numpy(routine: Routine) -> set[Instruction]:
    """The large products outside any loop, and the views that they read."""
    makers = {var: step for step in routine.instructions for var in step.outputs}

    def views(atom: Operand) -> list[Instruction]:
        step = makers.get(atom) if isinstance(atom, Var) else None
        is_view = step and step.name in _VIEWS and all(isinstance(x, Var) for x in step.inputs)
        return [*views(step.inputs[0]), step] if step and is_view else []

    found = set()
    for step in filter(costs.large_product, routine.instructions):
        matrix = max(step.inputs, key=avals.size)
        source = next((view.inputs[0] for view in views(matrix)), matrix)
        # In `(2 * a) @ x` a kernel reads `a` once, and makes no second matrix.
        is_fused = costs.has_vector(step) and isinstance(source, Var) and source in makers
        if not is_fused and step.result.dtype.kind in "fc":
            found |= {step, *(view for atom in step.inputs for view in views(atom))}
    loops = [step for step in routine.instructions if step.bodies]
    costs.require_gain(Routine([], loops, []), "cpu", for_arrays=False)
    return found


class _ByNumpy:
    def __init__(self, step: Instruction) -> None:
        self.step, self.inputs = step, list(dict.fromkeys(variables(step.inputs)))

    def run(self, values: Values) -> None:
        step, aval = self.step, self.step.result
        x, *rest = (np.asarray(x.val) if isinstance(x, Literal) else values[x] for x in step.inputs)
        if step.name == "transpose":
            x = x.transpose(step.params["permutation"])
        elif step.name == "dot_general":
            with np.errstate(all="ignore"):
                x = self._product(*(array.astype(aval.dtype, copy=False) for array in (x, *rest)))
        values[step.outputs[0]] = x.reshape(aval.shape)

    def _product(self, x: Array, y: Array) -> Array:
        def as_matrices(
            array: Array, inner: Sequence[int], batch: Sequence[int], is_left: bool
        ) -> Array:
            free = [k for k in range(array.ndim) if k not in (*inner, *batch)]
            parts = (batch, free, inner) if is_left else (batch, inner, free)
            shape = [math.prod(array.shape[k] for k in part) for part in parts]
            return array.transpose([k for part in parts for k in part]).reshape(shape)

        inner, batch = self.step.params["dimension_numbers"]
        return np.matmul(*map(as_matrices, (x, y), inner, batch, (True, False)))


class _Kernel:
    def __init__(
        self,
        steps: Sequence[Instruction],
        results: Mapping[Var, Operand],
        replaced: Mapping[Var, Var],
    ) -> None:
        """`results` has what each of its outputs is, and `replaced` the one for some inputs."""
        made = {var for step in steps for var in step.outputs}
        used = variables([*(x for step in steps for x in step.inputs), *results.values()])
        self.inputs = [var for var in dict.fromkeys([*used, *replaced]) if var not in made]
        places = {self.inputs.index(x): list(results).index(y) for x, y in replaced.items()}
        entry = functools.partial(handler.for_numpy, len(self.inputs))
        routine = Routine(self.inputs, steps, list(results.values())).pruned()
        module = compiler.compiled(routine, entry, places)
        self._function, self._scratch = machine.function(module.text), module.scratch
        self.overwritten = {self.inputs[j] for j, k in module.aliases.items() if places.get(j) == k}
        starts = {k: self.inputs[j] for j, k in module.aliases.items()}
        #: Each output, its shape and dtype, and the input that it has to start as.
        self._outputs = [
            (var, avals.of(var).shape, avals.of(var).dtype, starts.get(k))
            for k, var in enumerate(results)
        ]
        self._addresses = struct.Struct(f"{len(self.inputs) + len(results) + 1}P").pack
        #: Room for temporaries that no call is using. New memory is slow to touch the first time.
        self._spare: list[Array] = []
        self.bytes = module.scratch + sum(map(avals.bytes_of, results))

    def run(self, values: Values) -> None:
        arrays = []
        for var in self.inputs:
            if not ((flags := values[var].flags).c_contiguous and flags.aligned):
                values[var] = values[var].copy()
            arrays.append(values[var])
        for var, shape, dtype, start in self._outputs:
            if start is None:
                values[var] = np.empty(shape, dtype)
            else:
                values[var] = values[start] if start in self.overwritten else values[start].copy()
            arrays.append(values[var])
        try:
            scratch = self._spare.pop()
        except IndexError:
            scratch = np.empty(self._scratch, np.uint8)
        self._function(self._addresses(*map(id, arrays), id(scratch)))
        if self._scratch <= _MOST_KEPT:
            self._spare.append(scratch)
