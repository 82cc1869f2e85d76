"""Finds the functions whose meaning blocks cannot keep. They run as written."""

from __future__ import annotations

import gast

from autolist.converters import exceptions, tree
from autolist.converters.context import Context
from autolist.converters.tree import Node


def reason_to_leave(function: Node, context: Context, may_yield: bool = False) -> str | None:
    """Why `function` must not be converted, or None."""
    if isinstance(function, gast.AsyncFunctionDef):
        return "it is asynchronous"
    for node in tree.walk(*function.body):
        if isinstance(node, (gast.Yield, gast.YieldFrom)) and not may_yield:
            return "it is a generator. Converted code that reads it converts it then"
        if isinstance(node, gast.Await) or getattr(node, "is_async", False):
            return "it has an asynchronous generator expression"
        if isinstance(node, gast.Call) and _reads_frame(node, function, context):
            return f"the call on line {node.lineno} looks at the function's frame"
        if isinstance(node, tree.TRIES) and any(map(_jumps_out, node.finalbody)):
            # Such a jump discards an exception, which a traced jump could not decide to do.
            return f"the `try` on line {node.lineno} jumps out of its `finally`"
        if isinstance(node, gast.TryStar) and exceptions.catches_everything(node, context):
            # Re-raising from `except*` would wrap the runtime's own signal in a group.
            return f"the `except*` of line {node.lineno} may catch a BaseException"
    return None


def _reads_frame(call: Node, function: Node, context: Context) -> bool:
    callee = call.func
    if isinstance(callee, gast.Attribute):
        stack = callee.attr == "stack" and tree.is_name(callee.value, "inspect")
        return stack or callee.attr in ("_getframe", "currentframe")
    if not isinstance(callee, gast.Name):
        return False
    if callee.id in ("_getframe", "currentframe"):
        return True
    if not context.is_builtin(callee.id):
        return False
    given = [arg for arg in call.args if not isinstance(arg, gast.Starred)]
    if callee.id in ("eval", "exec"):
        return len(given) < 2 or isinstance(given[1], gast.Constant)
    if callee.id == "super" and not given:
        positional = function.args.posonlyargs or function.args.args
        return bool(call.args) or not (positional and context.class_name)
    return callee.id in ("locals", "vars", "dir") and not given


def _jumps_out(node: Node) -> bool:
    if isinstance(node, (gast.For, gast.While)):
        return tree.contains(node, gast.Return) or any(map(_jumps_out, node.orelse))
    if isinstance(node, (gast.Return, gast.Break, gast.Continue)):
        return True
    return not isinstance(node, gast.expr) and any(map(_jumps_out, tree.children(node)))
