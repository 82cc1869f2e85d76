"""NumPy's views, of which staged code only has copies, so that neither side may change."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from autolist import causes
from autolist.runtime.core import context
from autolist.runtime.core.context import here
from autolist.runtime.core.refusal import Refusal, named


def note_base(array: object) -> None:
    """Staged code has taken a view of `array`."""
    session = context.session()
    session.numpy_bases[id(array)] = array
    if not context.is_staging():
        note_copy(object())


def note_stored(elements: Iterable[Any]) -> None:
    """A staged list has copies of the NumPy arrays in these."""
    for element in elements:
        if type(element) is np.ndarray:
            note_base(element)
            note_copy(object())
        elif type(element) in (tuple, list, dict):
            note_stored(element.values() if type(element) is dict else element)


def note_copy(array: object) -> object:
    """`array` comes out of staged code, where it may have been such a view."""
    if here.session is not None and here.session.numpy_bases:
        here.session.numpy_copies[id(array)] = array
    return array


def before_change(array: object) -> None:
    """Refuse a write that a view should see, once a copy of some view has outlived staged code.

    Where such a copy is not a NumPy array, `note_copy(object())` stands for it.
    """
    session = context.session()
    others = (*session.numpy_bases.values(), *session.numpy_copies.values())
    if session.numpy_copies and any(
        isinstance(other, np.ndarray) and np.may_share_memory(array, other) for other in others
    ):
        raise Refusal(causes.WRITES_VIEWED_NUMPY.of(array=named(array, "a NumPy array")))
