"""Tracebacks that show the user's frames, and not ours."""

from __future__ import annotations

import os
from types import TracebackType

import jax
from jax.extend import source_info_util

from autolist import facts
from autolist.runtime.core import trust

TRACEBACK_VARIABLE = "AUTOLIST_TRACEBACK"
# JAX names the line that made an operation in its errors and profiles. That must be the user's.
source_info_util.register_exclusion(trust.OWN_FOLDER)
_JAX = os.path.join(os.path.dirname(jax.__file__), "")


def user_frames(traceback: TracebackType | None) -> TracebackType | None:
    """The traceback without our frames, and with one frame for each converted call."""
    if os.environ.get(TRACEBACK_VARIABLE) == "full":
        return traceback
    kept: list[TracebackType] = []
    is_ours = False  # Whether JAX was entered by us, and not by the user.
    while traceback is not None:
        code = traceback.tb_frame.f_code
        known = None if trust.is_polyfill(code) else facts.lookup(code)
        if (
            known is not None
            and not known.is_function
            and kept
            and facts.lookup(kept[-1].tb_frame.f_code)
        ):
            kept.pop()
        if code.co_filename.startswith(trust.OWN_FOLDER):
            while kept and kept[-1].tb_frame.f_code.co_filename.startswith(_JAX) and is_ours:
                kept.pop()
            is_ours = True
        else:
            is_ours &= code.co_filename.startswith(_JAX)
            kept.append(traceback)
        traceback = traceback.tb_next
    result = None
    for entry in reversed(kept):
        result = TracebackType(result, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return result


def past_our_frames(entry: TracebackType | None) -> TracebackType | None:
    """Drop the frames that an exception gained on its way out of the runtime."""
    if os.environ.get(TRACEBACK_VARIABLE) != "full":
        while entry and entry.tb_frame.f_globals.get("__name__", "").startswith("autolist."):
            entry = entry.tb_next
    return entry
