"""Tables for the terminal and for notebooks."""

import html
from collections.abc import Sequence
from typing import NamedTuple

from sklogreg._pickling import PublicPickle


class Table(NamedTuple):
    """Rows of text, of which the first is the header, and notes to go below them."""

    rows: Sequence[Sequence[str]]
    notes: Sequence[str]

    def text(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]).rstrip()
            for row in self.rows
        ]
        return "\n".join([*lines, *([""] if self.notes else []), *self.notes])

    def html(self) -> str:
        def cells(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        body = "".join(f"<tr>{cells('th', row[:1])}{cells('td', row[1:])}</tr>" for row in self.rows[1:])
        # These classes keep notebooks from reading dollar signs in names as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table><thead><tr>{cells("th", self.rows[0])}</tr></thead>'
            f"<tbody>{body}</tbody></table>{cells('p', self.notes)}</div>"
        )


class Tabular(PublicPickle):
    """A result that prints as its table, and shows as one in notebooks."""

    def _table(self) -> Table:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()
