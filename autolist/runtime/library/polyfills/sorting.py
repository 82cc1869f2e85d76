"""A stable sort that only asks `<`, for keys that are not numbers or tuples of numbers."""

from __future__ import annotations

from collections.abc import Sequence

from autolist.runtime.library.polyfills.bisect import Ordered


def order(keys: Sequence[Ordered], reverse: bool) -> list[int]:
    """The index of each key in turn, by merging runs of one, then of two, and so on."""
    count = len(keys)
    places = [i for i in range(count)]
    merged = [i for i in range(count)]
    width = 1
    while width < count:
        left = right = left_end = right_end = 0
        for k in range(count):
            if k == right_end:
                left, left_end = k, min(k + width, count)
                right, right_end = left_end, min(k + 2 * width, count)
            takes_right = left == left_end
            if left < left_end and right < right_end:
                a, b = keys[places[left]], keys[places[right]]
                takes_right = bool(a < b if reverse else b < a)
            merged[k] = places[right if takes_right else left]
            left, right = (left, right + 1) if takes_right else (left + 1, right)
        for k in range(count):
            places[k] = merged[k]
        width *= 2
    return places
