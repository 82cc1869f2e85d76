"""Listing the inputs of the commonest kind of call without going through all that it can reach.

Its arguments are arrays and numbers, and its function reaches nothing that can change in place. So
the last list still holds if every name is bound to the same object as it was then.
"""

from __future__ import annotations

import operator
from collections.abc import Hashable, Mapping
from types import CellType, FunctionType, ModuleType
from typing import NamedTuple

import jax
import numpy as np

from autolist.jitting import inputs, kinds
from autolist.jitting.inputs import Array, CallInputs, Numeral
from autolist.jitting.tracing import Invocation
from autolist.runtime.core.symbolic import UNDEFINED
from autolist.runtime.heap.slots import Variable
from autolist.runtime.library.ndarrays.operands import DTYPES

_IMMUTABLE = frozenset([bool, int, float, complex, str, bytes, type(None)])
#: After so many, looking for bindings is not worth its time.
_MOST_MISSES = 64


class _Bindings:
    """Each place that a function reads, with what it held."""

    def __init__(self, fn: object) -> None:
        self._functions: list[FunctionType] = []
        self._cells: list[CellType] = []
        self._entries: list[tuple[Mapping[str, object], str]] = []
        self._names: set[str] = set()
        self._modules: list[ModuleType] = []
        #: Whether nothing but a new binding can change what the function does.
        self.is_complete = self._add(fn) and all(map(self._add_members, self._modules))
        self._held = self._read() if self.is_complete else []

    def _add(self, value: object) -> bool:
        if type(value) is tuple:
            return all(map(self._add, value))
        if type(value) is ModuleType:
            self._modules += [value] * (value not in self._modules)
            return True
        if type(value) is not FunctionType:
            return type(value) in _IMMUTABLE or value is UNDEFINED
        if value in self._functions:
            return True
        code, cells = inputs.facts_of(value.__code__), value.__closure__ or ()
        self._functions.append(value)
        self._cells += cells
        self._entries += [(value.__globals__, name) for name in code.globals]
        self._names.update(code.names)
        held = [value.__globals__.get(name) for name in code.globals]
        held += [value.__defaults__, value.__kwdefaults__, *(Variable(x).read() for x in cells)]
        return kinds.is_plain(value) and not vars(value) and all(map(self._add, held))

    def _add_members(self, module: ModuleType) -> bool:
        members = vars(module)
        self._entries += [(members, name) for name in self._names]
        return kinds.is_library_module(module) and all(
            kinds.is_fixed(module, x) or type(x) is not FunctionType and self._add(x)
            for x in [members[name] for name in self._names if name in members]
        )

    def _read(self) -> list[object]:
        held = [table.get(name, UNDEFINED) for table, name in self._entries]
        for fn in self._functions:
            held += fn.__code__, fn.__name__, fn.__defaults__, fn.__kwdefaults__, not fn.__dict__
        for cell in self._cells:
            held.append(Variable(cell).read())
        return held

    def hold(self) -> bool:
        return all(map(operator.is_, self._read(), self._held))


class _Known(NamedTuple):
    bindings: _Bindings
    #: With no arrays, and only the numbers that are not arguments.
    inputs: CallInputs


class Lister:
    """Gives the inputs of each call of one function."""

    def __init__(self) -> None:
        self._known: dict[Hashable, _Known] = {}
        self._misses = 0

    def __call__(self, call: Invocation) -> CallInputs:
        if (split := _split(call)) is None:
            return CallInputs(*call)
        signature, arrays, numbers = split
        known = self._known.get(signature)
        if known is not None and known.bindings.hold():
            return known.inputs.with_values(arrays, numbers + known.inputs.numbers)
        if self._misses >= _MOST_MISSES:
            return CallInputs(*call)
        bindings, found = _Bindings(call.fn), CallInputs(*call)
        self._misses += 1
        if bindings.is_complete and bindings.hold():  # Another thread may have bound a name.
            others = found.numbers[len(numbers) :]
            self._known[signature] = _Known(bindings, found.with_values([], others))
        return found


def _split(call: Invocation) -> tuple[Hashable, list[Array], list[Numeral]] | None:
    """All that the key would say of the arguments, and their values."""
    signature: list[Hashable] = [tuple(call.kwargs)]
    arrays: list[Array] = []
    numbers: list[Numeral] = []
    for value in (*call.args, *call.kwargs.values()):
        if type(value) is np.ndarray and value.ndim and value.dtype in DTYPES:
            signature.append((value.shape, value.dtype, value.flags.c_contiguous))
            arrays.append(value)
        elif isinstance(value, jax.Array):
            signature.append(("jax", value.shape, value.dtype))
            arrays.append(value)
        elif type(value) is float or type(value) is int and -(2**31) <= value < 2**31:
            signature.append("float" if type(value) is float else "int")
            numbers.append(value)
        elif type(value) is bool or value is None:
            signature.append(value)
        else:
            return None
    is_apart = len(set(map(id, arrays))) == len(arrays)
    return (tuple(signature), arrays, numbers) if is_apart else None
