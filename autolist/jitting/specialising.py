"""Finding the most general program that can be traced, and giving it more room when it runs out."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from autolist.api import LARGEST_CAPACITY
from autolist.errors import ConversionError
from autolist.jitting.inputs import CallInputs
from autolist.jitting.program import Assumptions, Executable
from autolist.jitting.tracing import Invocation
from autolist.runtime.core import interrupts
from autolist.runtime.core.context import Options
from autolist.runtime.core.refusal import NeedsAddresses, NeedsValues, Refusal, because_of
from autolist.runtime.looping.job import memory_limit

_FIRST_CAPACITY = 256
#: Below this size a program's room grows fast, as each step costs a compilation.
_SMALL = 2**28
_FASTEST_GROWTH = 64


class Failure(NamedTuple):
    """Why there is no program."""

    message: str
    #: False after an exception that Python may raise too, which only running it can tell.
    is_certain: bool = True
    #: Never read: it keeps alive the constants whose identities are in the key.
    kept: object = None


def first_attempt(options: Options) -> Assumptions:
    """Unchecked code cannot tell that a list is full, so it is first tried with no capacity."""
    is_settled = options.capacity is not None or not options.checks
    return Assumptions(options if is_settled else _with_room(options))


def _with_room(options: Options) -> Options:
    return dataclasses.replace(options, capacity=_FIRST_CAPACITY, checks=True)


def traced(
    call: Invocation, inputs: CallInputs, attempt: Assumptions
) -> tuple[Assumptions, Executable | Failure]:
    """Numbers are data until a shape needs them. After any other refusal all ints become
    constants, and then all floats, as plain `jax.jit` would have had them."""
    needed = attempt.constant
    while True:
        try:
            return attempt, Executable(call, inputs, attempt)
        except NeedsValues as need:
            assert not need.given <= attempt.constant
            needed |= need.given
            attempt = attempt._replace(constant=attempt.constant | need.given)
            continue
        except Refusal as refusal:
            if isinstance(refusal, NeedsAddresses) and not attempt.follows_addresses:
                attempt = attempt._replace(follows_addresses=True)
                continue
            failure = Failure(refusal.message, refusal.__cause__ is None, inputs.constants)
            is_final = refusal.effect
        except ConversionError as error:
            failure, is_final = Failure(str(error), kept=inputs.constants), False
        except Exception as error:
            interrupts.let_through(error)
            failure, is_final = Failure(because_of(error).message, False, inputs.constants), False
        ints = frozenset(i for i, x in enumerate(inputs.numbers) if type(x) is int)
        wider = (x for x in (ints, frozenset(range(len(inputs.numbers)))) if x - attempt.constant)
        if attempt.options.capacity is None and not is_final:
            attempt = attempt._replace(options=_with_room(attempt.options))
        elif not is_final and (more := next(wider, None)):
            attempt = attempt._replace(constant=attempt.constant | more)
        else:
            return attempt._replace(constant=needed, follows_addresses=False), failure


def with_more_room(program: Executable) -> Assumptions | None:
    """None once that would pass the limit on memory."""
    options, size = program.attempt.options, max(program.bytes, 1)
    factor = min(max(_SMALL // size, 2), _FASTEST_GROWTH)
    capacity = (options.capacity or _FIRST_CAPACITY) * factor
    if size * factor > memory_limit() or capacity > LARGEST_CAPACITY:
        return None
    return program.attempt._replace(options=dataclasses.replace(options, capacity=capacity))
