"""Formatting and `print`, put off until the values are known."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, TextIO, cast

import jax
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from autolist import causes
from autolist.ir.program import require_unfolded
from autolist.runtime.core import buffer, context, exporting, faults, nodes, rules, streams
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import Refusal, user_location
from autolist.runtime.core.symbolic import Symbolic
from autolist.runtime.dispatch import escape, foreign, special
from autolist.runtime.heap import births
from autolist.runtime.lists import rope
from autolist.runtime.values import tables, unify
from autolist.runtime.values.forms import Form
from autolist.runtime.values.text import Text, formatted, formatted_field, join


def deferred(render: Callable[..., str], *args: object) -> str | Text:
    if escape.is_calm():
        return render(*args)
    if not context.is_staging() and context.is_direct():
        for value in args:  # Under no trace every element is known, so nothing needs to wait.
            escape.expose(value)
    if not escape.is_unknown(args):
        names = "__str__", "__repr__", "__format__", "__int__", "__float__", "__index__"
        return special.natively(lambda: render(*args), args, names)
    return Text(render, escape.rewrite(args, _snapshot))


def _snapshot(value: object) -> object:
    if tables.is_staged(value):
        raise tables.looked_into(value)
    if own := rules.for_array(value):
        return own.printable(value)
    if isinstance(value, Symbolic):
        return value._printable_()
    copy = value if nodes.is_immutable(value) else nodes.copy_of(value)
    return value if copy is value else births.new(copy)


def field(value: object, conversion: str = "", spec: str | Text = "") -> str | Text:
    return deferred(formatted_field, value, conversion, spec)


def percent(template: str, values: object) -> str | Text:
    return deferred(operator.mod, template, values)


def str_format(template: str, /, *args: object, **options: object) -> str | Text:
    return deferred(formatted, template, args, options)


def str_join(separator: str, parts: Iterable[str | Text]) -> str | Text:
    parts = list(parts)
    if Text not in map(type, parts):
        return separator.join(cast(list[str], parts))
    return join(*[piece for part in parts for piece in (separator, part)][1:])


def _rendered(value: object) -> object:
    return value.render(*_all_rendered(value.args)) if type(value) is Text else value


def _all_rendered(values: object) -> Any:
    return escape.rewrite(values, _rendered)


def print_(
    *values: object,
    sep: str | None = " ",
    end: Any = "\n",
    file: TextIO | None = None,
    flush: bool = False,
) -> None:
    session = here.session
    if session is not None:
        session.irreversible = True
    if context.is_direct():
        escape.expose(values)
        if not streams.is_repeated():
            print(*values, sep=sep, end=end, file=file, flush=flush)
        return
    pieces = [deferred(str, value) for value in values]
    line = join(str_join(" " if sep is None else sep, pieces), "\n" if end is None else end)
    file = streams.destination(file)
    if streams.is_own(file):
        # It is written while the function is traced, as under plain `jax.jit`.
        foreign.unknown(print, "printing to a stream that the function opens")(
            line, end="", file=file, flush=flush
        )
        return
    if context.is_staging():
        require_unfolded()
    form = unify.describe(line, unify.as_private)
    reached = faults.reached()
    flag = np.True_ if reached is None else reached
    reached = exporting.for_host(flag, causes.EXPORTS_A_PRINT, user_location())
    # An array and not a scalar, which would be compiled in.
    caller = np.array([streams.caller()], np.int32)
    arrays = [_narrow(array) for array in form.store(line)]
    staged_print(_Line(form, file, bool(flush)), reached, caller, *arrays)


def _narrow(array: jax.Array) -> object:
    """A callback would cut 64-bit values down to 32."""
    if jax.numpy.issubdtype(array.dtype, jax.dtypes.prng_key):
        raise Refusal(causes.PRINTS_A_KEY)
    if array.dtype not in buffer.WIDE_DTYPES or array.dtype.kind == "c":
        return array
    with jax.enable_x64(True):
        return lax.bitcast_convert_type(array, np.uint32)


@dataclasses.dataclass(frozen=True)
class _Line(nodes.Opaque):
    form: Form
    file: TextIO | None
    flush: bool

    def __call__(self, reached: jax.Array, caller: jax.Array, *arrays: jax.Array) -> None:
        if not reached:
            return
        row: list[ArrayLike] = []
        for leaf, array in zip(self.form.leaves, arrays, strict=True):
            if leaf.stored.dtype != array.dtype and array.dtype == np.uint32:
                wide = np.ascontiguousarray(array).view(leaf.stored.dtype)
                row.append(wide.reshape(leaf.stored.shape))
            else:
                row.append(array)
        line = escape.rewrite(self.form.load(row), _with_elements)
        streams.write(
            int(np.asarray(caller)[0]), lambda: str(_rendered(line)), self.file, self.flush
        )


def _with_elements(value: object) -> object:
    if type(value) is Text:
        return Text(value.render, escape.rewrite(value.args, _with_elements))
    return rope.expanded(value) if isinstance(value, list) else value


# Compiled once for each kind of line, so that a loop that prints traces the same every time.
@functools.partial(jax.jit, static_argnums=0)
def staged_print(line: _Line, reached: jax.Array, caller: jax.Array, *arrays: jax.Array) -> None:
    ordered = not any(jax.typeof(array).sharding.mesh.size > 1 for array in (reached, *arrays))
    jax.debug.callback(line, reached, caller, *map(lax.stop_gradient, arrays), ordered=ordered)
