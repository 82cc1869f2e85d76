"""Every name that generated code uses, as `al.<name>`."""

from __future__ import annotations

from typing import Any

import numpy as np

from autolist.runtime.branching.conditions import (
    and_,
    assert_,
    both,
    decide,
    either,
    if_,
    if_exp,
    jump_if,
    not_,
    or_,
    unless,
)
from autolist.runtime.core.refusal import Abandon
from autolist.runtime.dispatch.access import bound, item, whole
from autolist.runtime.dispatch.attributes import attr, method
from autolist.runtime.dispatch.call_stack import DeferredCall as deferred
from autolist.runtime.dispatch.call_stack import make, recurs
from autolist.runtime.dispatch.calls import call
from autolist.runtime.dispatch.comparisons import compare
from autolist.runtime.dispatch.comprehensions import Each as each
from autolist.runtime.dispatch.comprehensions import (
    dict_,
    iterate,
    list_,
    set_,
    splice,
    star,
    unpack,
    unrolled,
)
from autolist.runtime.dispatch.generators import give
from autolist.runtime.dispatch.handlers import catching, subject
from autolist.runtime.dispatch.handlers import context_ as context
from autolist.runtime.dispatch.places import at, dynamic_list_append, inplace, on
from autolist.runtime.dispatch.resuming import finish, pause
from autolist.runtime.dispatch.special import BINARY, UNARY, Chain
from autolist.runtime.dispatch.text import field, percent
from autolist.runtime.heap.births import new, variables
from autolist.runtime.library.itertools import unzip
from autolist.runtime.looping.indexed import has_item, indexed, item_at
from autolist.runtime.looping.loops import for_, while_
from autolist.runtime.values.jumps import BREAK, CONTINUE, Jump, return_
from autolist.runtime.values.text import join

__all__ = [
    "BREAK", "CONTINUE", "Abandon", "and_", "assert_", "at", "attr", "both", "bound", "call",
    "catching", "compare", "context", "decide", "dynamic_list_append", "each", "either", "field",
    "for_", "if_", "if_exp", "index", "inplace", "item", "iterate", "join", "jump_if", "list_",
    "not_", "on", "or_", "percent", "result", "return_", "splice", "star", "subject", "unless",
    "unpack", "unrolled", "unzip", "while_", "whole", "method", "Chain", "new", "variables",
    "deferred", "finish", "give", "has_item", "indexed", "item_at", "make", "pause", "recurs",
    "dict_", "set_",
]  # fmt: skip

index = np.s_
add, sub, mul, matmul, power = (BINARY[symbol] for symbol in ("+", "-", "*", "@", "**"))
truediv, floordiv, mod, lshift, rshift = (BINARY[symbol] for symbol in ("/", "//", "%", "<<", ">>"))
bit_and, bit_or, bit_xor = (BINARY[symbol] for symbol in "&|^")
neg, pos, invert = (UNARY[stem] for stem in ("neg", "pos", "invert"))


def result(jump: Jump | None) -> Any:
    """What a function returns, once every path through it has."""
    return None if jump is None else jump.value
