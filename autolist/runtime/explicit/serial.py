"""How an immutable list is taken apart and rebuilt: as a pytree, in a pickle, in an export."""

from __future__ import annotations

import json
import pickle
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.export

from autolist.runtime.explicit.elements import Declaration, PartialShape
from autolist.runtime.explicit.immutable import ImmutableList
from autolist.runtime.explicit.packed import Packed, Sizing
from autolist.runtime.explicit.ragged import Ragged
from autolist.runtime.lists.as_tensor import DType, dtype_named

FORMAT_VERSION = 1

L = TypeVar("L", bound=ImmutableList)

_PACKED_KEYS = tuple(map(jax.tree_util.GetAttrKey, ("buffer", "length", "written")))


class StaticPart(NamedTuple):
    """All that is static about a list. A change here needs a new `FORMAT_VERSION`."""

    dtype: DType
    shape: PartialShape
    uniform: bool
    dynamic: bool
    limit: int | None
    sizing: Sizing | None  # None for ragged storage


def register(cls: type[L]) -> type[L]:
    """Makes `cls` a pytree, which can also be pickled, and passed to an exported function."""
    cls.__reduce__ = _reduce  # type: ignore[method-assign, assignment]
    jax.tree_util.register_pytree_with_keys(
        cls, _flatten_with_keys, lambda layout, leaves: _unflatten(cls, layout, leaves), _flatten
    )
    jax.export.register_pytree_node_serialization(
        cls,
        serialized_name=f"autolist.{cls.__name__}",
        serialize_auxdata=_dump_layout,
        deserialize_auxdata=_load_layout,
    )
    return cls


def _reduce(value: ImmutableList) -> tuple[Any, ...]:
    leaves, layout = _flatten(value)
    return restore, (FORMAT_VERSION, type(value), tuple(layout), leaves)


def restore(version: int, *state: Any) -> ImmutableList:
    """Pickles name this function, so it must stay where it is."""
    _check_version(version)
    cls, layout, leaves = state
    return _unflatten(cls, StaticPart(*layout), leaves)


def _check_version(version: int) -> None:
    if version != FORMAT_VERSION:
        raise pickle.UnpicklingError(
            f"This list was saved in format {version}, but this autolist reads format "
            f"{FORMAT_VERSION}. Load it with the autolist that saved it, or a newer one."
        )


def _flatten(value: ImmutableList) -> tuple[tuple[Any, ...], StaticPart]:
    store = value._store
    declared = store.declared
    static = (declared.dtype, declared.shape, declared.uniform, declared.dynamic, store.limit)
    if isinstance(store, Ragged):
        return store.rows, StaticPart(*static, None)
    return (store.data, store.count, store.mask), StaticPart(*static, store.sizing)


def _flatten_with_keys(value: ImmutableList) -> tuple[list[Any], StaticPart]:
    leaves, layout = _flatten(value)
    keys = _PACKED_KEYS if layout.sizing else map(jax.tree_util.SequenceKey, range(len(leaves)))
    return list(zip(keys, leaves)), layout


def _unflatten(cls: type[L], layout: StaticPart, leaves: Iterable[Any]) -> L:
    declared = Declaration(layout.dtype, layout.shape, layout.uniform, layout.dynamic)
    if layout.sizing is None:
        return cls._of(Ragged(declared, layout.limit, tuple(leaves)))
    return cls._of(Packed(declared, layout.limit, layout.sizing, *leaves))


def _dump_layout(layout: StaticPart) -> bytes:
    # JSON, not a pickle: loading an export must not run code.
    return json.dumps([FORMAT_VERSION, str(layout.dtype), *layout[1:]]).encode()


def _load_layout(data: bytes) -> StaticPart:
    version, *fields = json.loads(data)
    _check_version(version)
    dtype, shape, *rest = fields
    return StaticPart(dtype_named(dtype), None if shape is None else tuple(shape), *rest)


# A pickled `PyTreeDef` names the class this way.
Layout = StaticPart
