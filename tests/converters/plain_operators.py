"""The operators with Python's own meaning and no staging: the converters' test double."""

import contextlib
import operator
import sys
from types import FunctionType, MethodType

from autolist import facts
from autolist.conversion import convert_function

BREAK, CONTINUE = object(), object()
#: Files whose functions `call` converts.
user_files = set()
#: Whether to unbind, after each block, every variable that the facts call dead.
forgetful = False


class Abandon(BaseException):
    pass


class return_:
    def __init__(self, value):
        self.value = value


def convert(fn):
    user_files.add(fn.__code__.co_filename)
    return convert_function(fn, sys.modules[__name__])


def call(fn):
    if type(fn) is MethodType and type(fn.__func__) is FunctionType:
        return MethodType(call(fn.__func__), fn.__self__)
    if type(fn) is FunctionType and fn.__code__.co_filename in user_files:
        return convert(fn)
    return fn


def _run(block, *arguments):
    if not forgetful:
        return block(*arguments)
    known = facts.lookup(block.__code__)
    jump = block(*arguments)
    way = {None: facts.Exit.NEXT, BREAK: facts.Exit.BREAK, CONTINUE: facts.Exit.CONTINUE}
    dead = known.variables - known.live_after[way.get(jump, facts.Exit.RETURN)]
    for name, cell in zip(block.__code__.co_freevars, block.__closure__ or ()):
        if name in dead:
            del cell.cell_contents
    return jump


def if_(test, then, orelse=None):
    if test:
        return _run(then)
    return _run(orelse) if orelse else None


def for_(iterable, body, orelse=None):
    for value in iterable:
        jump = _run(body, value)
        if jump is BREAK:
            return None
        if isinstance(jump, return_):
            return jump
    return _run(orelse) if orelse else None


def while_(test, body, orelse=None):
    while test():
        jump = _run(body)
        if jump is BREAK:
            return None
        if isinstance(jump, return_):
            return jump
    return _run(orelse) if orelse else None


def jump_if(test, jump):
    return jump if test else None


def unless(jump, rest):
    return _run(rest) if jump is None else jump


def result(jump):
    return jump.value


def catching(types):
    return contextlib.nullcontext()


def assert_(test, message=None):
    if not test:
        raise AssertionError(message()) if message else AssertionError


dict_, set_ = dict, set


def _same(value):
    return value


context = subject = star = splice = iterate = unrolled = on = new = variables = _same
decide, not_, attr, percent = bool, operator.not_, getattr, operator.mod


def bound(read):
    try:
        return read()
    except NameError:
        if not read.__closure__:
            raise
    [name] = read.__code__.co_freevars
    raise UnboundLocalError(
        f"cannot access local variable '{name}' where it is not associated with a value"
    )


at = bound

_INPLACE = {
    "+": operator.iadd,
    "-": operator.isub,
    "*": operator.imul,
    "@": operator.imatmul,
    "/": operator.itruediv,
    "//": operator.ifloordiv,
    "%": operator.imod,
    "**": operator.ipow,
    "<<": operator.ilshift,
    ">>": operator.irshift,
    "|": operator.ior,
    "^": operator.ixor,
    "&": operator.iand,
}


def inplace(old, symbol, value):
    return _INPLACE[symbol](old, value)


def dynamic_list_append(items, value):
    items.append(value)
    return items


def unpack(value, pattern):
    return value


def unzip(function, rows):
    return call(function)(*rows)


class _Index:
    def __getitem__(self, key):
        return key


index = _Index()


def whole(value):
    return value


def item(value, *keys):
    for key in keys:
        value = value[key]
    return value


def and_(value, *others):
    for other in others:
        if not value:
            break
        value = other()
    return value


def or_(value, *others):
    for other in others:
        if value:
            break
        value = other()
    return value


def both(value, *others):
    return bool(value) and (not others or both(others[0](), *others[1:]))


def either(value, *others):
    return bool(value) or (bool(others) and either(others[0](), *others[1:]))


def if_exp(test, then, orelse):
    return then() if test else orelse()


_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "is": operator.is_,
    "is not": operator.is_not,
    "in": lambda a, b: a in b,
    "not in": lambda a, b: a not in b,
}


def compare(left, symbol, right, *chain):
    outcome = _COMPARISONS[symbol](left, right)
    if chain and outcome:
        return compare(right, chain[0], chain[1](), *chain[2:])
    return outcome


def join(*parts):
    return "".join(parts)


def field(value, conversion="", spec=""):
    return format({"": _same, "r": repr, "s": str, "a": ascii}[conversion](value), spec)


def _flatten(value, pattern):
    if not isinstance(pattern, tuple):
        return [value]
    values = list(value)
    if ... in pattern and len(values) >= len(pattern) - 1:
        start = pattern.index(...)
        stop = start + len(values) - len(pattern) + 1
        values[start:stop] = [values[start:stop]]
    pairs = zip(values, pattern, strict=True)
    return [leaf for inner, shape in pairs for leaf in _flatten(inner, shape)]


def each(iterable, element, when=None, unpack=None, nested=False):
    def generate(iterator):
        for value in iterator:
            names = _flatten(value, unpack)
            if when is None or when(*names):
                yield from element(*names) if nested else [element(*names)]

    return generate(iter(iterable))


list_ = list

add, sub, mul, matmul = operator.add, operator.sub, operator.mul, operator.matmul
truediv, floordiv, mod, power = operator.truediv, operator.floordiv, operator.mod, operator.pow
lshift, rshift, neg, pos = operator.lshift, operator.rshift, operator.neg, operator.pos
bit_and, bit_or, bit_xor, invert = operator.and_, operator.or_, operator.xor, operator.invert


def method(value, name):
    return call(getattr(value, name))


class Chain:
    def __init__(self, value):
        self.value = value

    def __add__(self, other):
        return Chain(self.value + other)
