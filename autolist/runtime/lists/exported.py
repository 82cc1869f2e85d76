"""The layout of a `TensorList` as `jax.export` stores it: JSON, as loading must not run code."""

from __future__ import annotations

import base64
import json
from collections import deque
from typing import Any

import jax
import numpy as np

from autolist import causes
from autolist.runtime.core import nodes
from autolist.runtime.core.refusal import Refusal, reported
from autolist.runtime.lists.as_tensor import dtype_named
from autolist.runtime.lists.flattened import Declared, ListLayout
from autolist.runtime.numeric.numbers import NumpyKind
from autolist.runtime.numeric.spans import INT32, INT64
from autolist.runtime.values import unify
from autolist.runtime.values.composites import Constant, Either, Node, Rows, Run
from autolist.runtime.values.containers import Parts
from autolist.runtime.values.forms import Form, Scalar, Tensor

FORMAT_VERSION = 1

_KINDS: dict[str, type] = {
    kind.__name__: kind for kind in (bool, int, float, tuple, list, dict, deque, Parts)
}


@reported
def dump(layout: ListLayout) -> bytes:
    known = layout.declared
    declared = known and [
        known.shape,
        None if known.dtype is None else str(known.dtype),
        known.capacity,
    ]
    fields = [FORMAT_VERSION, _dumped(layout.form), layout.rows, layout.length, declared]
    return json.dumps(fields).encode()


def load(data: bytes) -> ListLayout:
    version, *fields = json.loads(data)
    if version != FORMAT_VERSION:
        raise ValueError(
            f"this TensorList was exported in format {version}; upgrade autolist to read it"
        )
    form, rows, length, declared = fields
    if declared is not None:
        shape, dtype, capacity = declared
        declared = Declared(
            None if shape is None else tuple(shape), dtype and dtype_named(dtype), capacity
        )
    return ListLayout(_loaded(form), rows, length, declared)


def _dumped(form: Form) -> list[object]:
    parts = [_dumped(part) for part in form.parts]
    match form:
        case Tensor():
            return ["array", form.shape, str(form.dtype), form.weak]
        case Scalar(NumpyKind(dtype, shape)):
            return ["numpy", shape, str(dtype)]
        case Scalar():
            return ["number", form.kind.__name__, form.is_wide]
        case Constant(None | str() as value):
            return ["constant", value]
        case Node():
            return ["node", _dumped_container(form.layout, len(parts)), parts, form.mutable]
        case Rows():
            return ["rows", *parts, form.rows, form.capped, form.fixed]
        case Run():
            return ["run", _dumped_container(form.layout, 0), *parts]
        case Either():
            return ["either", parts]
    raise _cannot_hold(unify.summary(form))


def _loaded(fields: list[Any]) -> Form:
    match fields:
        case ["array", shape, dtype, weak]:
            return Tensor(tuple(shape), dtype_named(dtype), weak)
        case ["numpy", shape, dtype]:
            return Scalar(NumpyKind(np.dtype(dtype), tuple(shape)))
        case ["number", kind, is_wide]:
            return Scalar(_KINDS[kind], INT64 if is_wide else INT32, is_literal=False)
        case ["constant", value]:
            return Constant(value)
        case ["node", container, parts, mutable]:
            return Node(_loaded_container(container), tuple(map(_loaded, parts)), mutable)
        case ["rows", element, rows, capped, fixed]:
            return Rows(_loaded(element), rows, capped, fixed and tuple(fixed))
        case ["run", container, content] if isinstance(inner := _loaded(content), Rows):
            return Run(_loaded_container(container), inner)
        case ["either", parts]:
            return Either(tuple(map(_loaded, parts)))
    raise ValueError(f"this export of a TensorList is damaged: {fields!r:.60}")


def _dumped_container(layout: nodes.Layout, size: int) -> list[object]:
    if layout.family in ("record", "pytree"):
        # JAX knows which of the user's classes may be stored, but only as part of an export.
        example = jax.export.export(jax.jit(lambda: layout.build([0] * size)))()
        return ["registered", base64.b64encode(example.serialize()).decode()]
    has_plain_keys = layout.kind is not dict or {str, int}.issuperset(map(type, *layout.detail))
    if layout.kind not in _KINDS.values() or not has_plain_keys:
        raise _cannot_hold(layout.kind.__name__)
    return [layout.kind.__name__, layout.detail]


def _loaded_container(fields: list[Any]) -> nodes.Layout:
    name, detail = fields
    if name == "dict":
        return nodes.Layout("dict", dict, tuple(map(tuple, detail)))
    if name != "registered":
        return nodes.Layout("sequence", _KINDS[name], detail)
    tree: Any = jax.export.deserialize(bytearray(base64.b64decode(detail))).out_tree
    found = nodes.split(tree.unflatten([0] * tree.num_leaves))
    assert found is not None
    return found[0]


def _cannot_hold(what: str) -> Refusal:
    return Refusal(causes.UNEXPORTABLE.of(what=what))
