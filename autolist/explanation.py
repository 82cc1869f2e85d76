"""What `explain` returns, and how it looks in a terminal and in a notebook."""

from __future__ import annotations

import dataclasses
import html
import itertools
import os
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from autolist.errors import Location

_HEADINGS = ("line", "code", "became", "details")
_WIDTH, _CODE_WIDTH = 100, 32


class Row(NamedTuple):
    """A loop or a list."""

    where: Location
    code: str
    became: str
    state: tuple[str, ...] = ()
    rewrites: tuple[str, ...] = ()
    why: str = ""
    backend: str = ""


class Trial(NamedTuple):
    """One way of running the function."""

    title: str
    rows: tuple[Row, ...]
    #: Why the run did not get to its end, if it did not.
    problem: str = ""
    #: The IR of its loop nests, as text: after the trace, and then after each pass.
    stages: tuple[tuple[str, str], ...] = ()


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation:
    name: str
    where: Location
    source: str
    generated: str
    runs: tuple[Trial, ...]

    def ir(self, after: str | None = None) -> str:
        """The IR of each nest of staged loops, as the back end gets it.

        `after` names an earlier stage: `"trace"` for the IR before any pass, or a pass.
        """
        parts = []
        for run in self.runs:
            if not (stages := dict(run.stages)):
                continue
            name = run.stages[-1][0] if after is None else after
            if name not in stages:
                raise ValueError(f"there is no stage {after!r}. Choose from: {', '.join(stages)}")
            parts.append(f"# {run.title}, after {name}\n{stages[name] or 'No staged loops.'}")
        return "\n\n".join(parts) or "No staged loops."

    def _cells(self, row: Row) -> list[list[str]]:
        """The paragraphs in each column."""
        filename, line = row.where
        place = line if filename == self.where.filename else f"{os.path.basename(filename)}:{line}"
        details = [f"carries {part}" for part in row.state]
        details += [f"rewrite: {part}" for part in row.rewrites]
        details += [f"runs on {row.backend}"] * bool(row.backend)
        return [[str(place)], [row.code], [row.became], [*details, *filter(None, [row.why])]]

    def _table(self, rows: tuple[Row, ...]) -> Iterator[str]:
        table = [[[heading] for heading in _HEADINGS], *map(self._cells, rows)]
        widths = [max(len(cells[column][0]) for cells in table) for column in range(3)]
        widths[1] = min(widths[1], _CODE_WIDTH)
        widths.append(max(_WIDTH - sum(widths) - 8, _CODE_WIDTH))
        for cells in table:
            columns = [
                [
                    line
                    for text in cell
                    for line in textwrap.wrap(text, width, subsequent_indent=" ")
                ]
                for cell, width in zip(cells, widths)
            ]
            for parts in itertools.zip_longest(*columns, fillvalue=""):
                yield "  " + "  ".join(map(str.ljust, parts, widths)).rstrip()

    def __repr__(self) -> str:
        lines = [f"{self.name}, at {self.where}"]
        for run in self.runs:
            lines += ["", f"{run.title}:", *(self._table(run.rows) if run.rows else ())]
            note = run.problem or ("" if run.rows else "No loops or lists.")
            lines += textwrap.wrap(
                note, _WIDTH, initial_indent="  ", subsequent_indent="  ", break_long_words=False
            )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        parts = [f"<p><b>{html.escape(self.name)}</b>, at {html.escape(str(self.where))}</p>"]
        if self.source:
            lines = enumerate(textwrap.dedent(self.source).split("\n"), self.where.line)
            numbered = "\n".join(f"{number:3}  {line}" for number, line in lines)
            listings = [f"<pre>{html.escape(text)}</pre>" for text in (numbered, self.generated)]
            parts.append(_html_table(("source", "generated"), [listings]))
        for run in self.runs:
            parts.append(f"<p><b>{run.title}</b></p>")
            rows = [
                ["<br>".join(map(html.escape, cell)) for cell in self._cells(row)]
                for row in run.rows
            ]
            parts += [_html_table(_HEADINGS, rows)] * bool(rows)
            parts += [f"<p>{html.escape(run.problem)}</p>"] * bool(run.problem)
        return f"<div>{''.join(parts)}</div>"


def _html_table(headings: tuple[str, ...], rows: list[list[str]]) -> str:
    def line(tag: str, cells: tuple[str, ...] | list[str]) -> str:
        style = "text-align: left; vertical-align: top"
        return (
            "<tr>" + "".join(f'<{tag} style="{style}">{cell}</{tag}>' for cell in cells) + "</tr>"
        )

    return f"<table>{line('th', headings)}{''.join(line('td', row) for row in rows)}</table>"
