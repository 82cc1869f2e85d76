"""What a function can get at without being passed it."""

from __future__ import annotations

import dis
import functools
import gc
import inspect
import itertools
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

from autolist.runtime.core import trust


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that the code, and all that is nested in it, names."""
    return tuple(dict.fromkeys(name for part in _with_nested(code) for name in part.co_names))


@functools.lru_cache(maxsize=4096)
def names_used_by(code: CodeType, *opnames: str) -> tuple[str, ...]:
    """The operands of these instructions, in the code and in all that is nested in it."""
    # Decoding is slow, and most code has none of the instructions that are asked about.
    opcodes = {dis.opmap.get(name) for name in opnames}
    parts = (part for part in _with_nested(code) if opcodes.intersection(part.co_code[::2]))
    steps = (step for part in parts for step in _instructions(part))
    return tuple(dict.fromkeys(step.argval for step in steps if step.opname in opnames))


def has_instruction(code: CodeType, *opnames: str) -> bool:
    return bool(names_used_by(code, *opnames))


@functools.lru_cache(maxsize=64)
def _instructions(code: CodeType) -> tuple[dis.Instruction, ...]:
    return tuple(step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")


def _with_nested(code: CodeType) -> list[CodeType]:
    nested = (const for const in code.co_consts if isinstance(const, CodeType))
    return [code, *(part for inner in nested for part in _with_nested(inner))]


def _pairs_in(code: CodeType) -> Iterator[tuple[dis.Instruction, dis.Instruction]]:
    """Each instruction with the next one, in the code and in all that is nested in it."""
    for part in _with_nested(code):
        yield from itertools.pairwise(_instructions(part))


def strings_in(code: CodeType) -> set[str]:
    """The constants that could name an attribute, for `getattr` or as a keyword."""
    constants = [const for part in _with_nested(code) for const in part.co_consts]
    constants += [item for const in constants if type(const) is tuple for item in const]
    return {const for const in constants if type(const) is str}


@functools.lru_cache(maxsize=1024)
def attributes_read(code: CodeType) -> frozenset[tuple[Any, str]]:
    """Each `name.attribute` in the code."""
    return frozenset(
        (first.argval, second.argval)
        for first, second in _pairs_in(code)
        if second.opname in ("LOAD_ATTR", "LOAD_METHOD") and type(first.argval) is str
    )


def global_names(code: CodeType) -> tuple[str, ...]:
    return names_used_by(code, "LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")


def globals_of(fn: FunctionType) -> list[Any]:
    scope = fn.__globals__
    return [scope[name] for name in global_names(fn.__code__) if name in scope]


def closure_of(fn: FunctionType) -> list[Any]:
    """The values in those of its cells that are set."""
    return gc.get_referents(*fn.__closure__ or ())


def signature_of(fn: Callable[..., object]) -> inspect.Signature:
    """Its signature, even if an annotation names what only a type checker imports."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(fn, annotation_format=Format.FORWARDREF)
    return inspect.signature(fn)


def is_library(fn: FunctionType) -> bool:
    return trust.is_library(trust.package_of(fn))


def from_function(fn: FunctionType) -> list[Any]:
    """Its closure and defaults and, unless it is a library's, the globals that it reads."""
    defaults = [*(fn.__defaults__ or ()), *(fn.__kwdefaults__ or {}).values()]
    return [*closure_of(fn), *([] if is_library(fn) else globals_of(fn)), *defaults]


_TESTS_OF_IDENTITY = (
    "IS_OP",
    "MATCH_CLASS",
    *(name for name in dis.opname if name.endswith(("IF_NONE", "IF_NOT_NONE"))),
)


@functools.lru_cache(maxsize=1024)
def inspects(code: CodeType) -> bool:
    """Whether the code asks what a value is, which a stand-in cannot answer for it."""
    asks = {"isinstance", "type", "hasattr", "callable"}.intersection(global_names(code))
    # Python 3.14 adds a test of its own, of whether `any`, `all` or `tuple` is the built-in one.
    return bool(asks) or any(
        second.opname in _TESTS_OF_IDENTITY and first.opname != "LOAD_COMMON_CONSTANT"
        for first, second in _pairs_in(code)
    )
