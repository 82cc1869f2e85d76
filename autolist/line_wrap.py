"""Breaking the long lines of generated code, for people to read."""

from __future__ import annotations

import io
import tokenize
from collections import defaultdict

WIDTH = 100


def wrapped(code: str) -> str:
    """The same code, with each long line broken after its outermost commas."""
    commas: dict[int, list[tuple[int, int]]] = defaultdict(list)
    depth = 0
    for token in tokenize.generate_tokens(io.StringIO(code).readline):
        if token.type == tokenize.OP:
            depth += (token.string in "([{") - (token.string in ")]}")
            if token.string == "," and depth and token.line[token.end[1] :].startswith(" "):
                commas[token.end[0]].append((depth, token.end[1]))
    lines = enumerate(code.split("\n"), 1)
    return "\n".join(_broken(line, commas[number]) for number, line in lines)


def _broken(line: str, commas: list[tuple[int, int]]) -> str:
    """`commas` has the depth of brackets and the column after each."""
    continued = " " * (len(line) - len(line.lstrip()) + 4)
    pieces, indent, start = [], "", 0
    while len(line) > (limit := start + WIDTH - len(indent)):
        fitting = [(-depth, column) for depth, column in commas if start < column <= limit]
        if not fitting:
            break
        end = max(fitting)[1]
        pieces.append(indent + line[start:end])
        indent, start = continued, end + 1
    return "\n".join([*pieces, indent + line[start:]])
