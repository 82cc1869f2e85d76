"""The few calls from a lower layer to a higher one, which fills them in when it is imported."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

#: From `autolist.api`: a function's converted twin.
twin: Callable[[FunctionType], FunctionType]
#: From `dispatch`: what to call in place of a function.
call: Callable[[Any], Any]
#: From `dispatch`: what to call in place of a method if it is the user's, and otherwise None.
user_method: Callable[[Any, str], Any]
#: From `dispatch`: gives real elements to the lists that unconverted code could reach.
expose: Callable[..., None]
