"""Pickling a converted function, by name for `pickle` and by value where `cloudpickle` would.

The decorator takes the function's name, so neither library can find the original under it. It is
offered as a copy with a name of its own, and each library then applies its own rule to that copy.
"""

from __future__ import annotations

import sys
from types import FunctionType

from autolist import source
from autolist.runtime.core import reach, trust

#: The attribute of a converted function that holds `renamed` of its original.
COPY = "_picklable"


def _named(module: str, path: str) -> object:
    found: object = sys.modules.get(module)
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


def holder_of(fn: object) -> object:
    """What has the name of `fn` in its module."""
    return _named(fn.__module__, getattr(fn, "__qualname__", ""))


def owner_of(fn: object) -> object:
    """The converted function of this process whose copy `fn` is, if there is one."""
    path, _, last = getattr(fn, "__qualname__", "").rpartition(".")
    owner = _named(fn.__module__, path) if last == COPY else None
    return owner if getattr(owner, "__dict__", {}).get(COPY) is fn else None


def path_to(converted: object) -> str | None:
    """The dotted name under which its module holds `converted`, perhaps below other decorators."""
    path = getattr(converted, "__qualname__", "")
    found = _named(converted.__module__, path)
    while found is not converted:
        step = "__func__" if hasattr(found, "__func__") else "__wrapped__"
        if (found := getattr(found, step, None)) is None:
            return None
        path += f".{step}"
    return path


def renamed(fn: FunctionType, path: str) -> FunctionType:
    copy = FunctionType(fn.__code__, fn.__globals__, fn.__name__, fn.__defaults__, fn.__closure__)
    copy.__kwdefaults__, copy.__qualname__, copy.__doc__ = fn.__kwdefaults__, path, fn.__doc__
    copy.__module__ = fn.__module__
    # From Python 3.14 on, reading `__annotations__` evaluates them, which may fail.
    annotations = "__annotate__" if getattr(fn, "__annotate__", None) else "__annotations__"
    setattr(copy, annotations, getattr(fn, annotations))
    vars(copy).update(vars(fn))
    return copy


def _is_importable(value: FunctionType | type) -> bool:
    return value.__module__ != "__main__" and holder_of(value) is value


def sources_for(root: object) -> set[tuple[str, str]]:
    """The text of each file whose functions would travel by value along with `root`."""
    texts: dict[str, str] = {}
    pending, seen = [root], {}
    while pending:
        value = pending.pop()
        if id(value) in seen or isinstance(value, FunctionType | type) and _is_importable(value):
            continue
        seen[id(value)] = value
        if type(value) is FunctionType:
            code = value.__code__
            if not trust.is_user_code(value):
                pending.append(getattr(value, "__wrapped__", None))
                continue
            if code.co_filename not in texts:
                texts[code.co_filename] = source.text_of(value)
            pending += reach.from_function(value)
        elif isinstance(value, type):
            pending += [*vars(value).values(), *value.__bases__]
        elif callable(value) or isinstance(value, classmethod | property):
            inner = ("__wrapped__", "__func__", "__self__", "func", "fget")
            pending += [type(value), *(getattr(value, name, None) for name in inner)]
        else:
            pending.append(type(value))
    found = {(filename, text) for filename, text in texts.items() if text}
    # A function with no file may itself have come in a pickle.
    return found if len(found) == len(texts) else found | source.received
