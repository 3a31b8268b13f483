"""HTML in which a user's text stays text: whatever is not `Markup` is escaped."""

from html import escape
from typing import Any

import pandas as pd

_LONGEST_CELL = 200


class Markup(str):
    """Text that is HTML already."""


def element(name: str, /, *children: Any, **attributes: Any) -> Markup:
    """An element. ``class_`` and ``http_equiv`` stand for ``class`` and ``http-equiv``."""
    given = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
    )
    inside = "".join(c if isinstance(c, Markup) else escape(str(c)) for c in children)
    end = "" if name in ("img", "meta") else f"</{name}>"
    return Markup(f"<{name}{given}>{inside}{end}")


def table(frame: pd.DataFrame) -> Markup:
    """A table without its index, which scrolls if it is too large for the page."""
    columns = [_cells(column) for _, column in frame.items()]
    head, *rows = (element("tr", *cells) for cells in zip(*columns, strict=True))
    whole = element("table", element("thead", head), element("tbody", *rows))
    return element("div", whole, class_="table")


def _cells(column: pd.Series) -> list[Markup]:
    style = {"class_": "number"} if column.dtype.kind in "iuf" else {}
    cells = (element("td", _text(value), **style) for value in column.tolist())
    return [element("th", column.name, **style), *cells]


def _text(value: Any) -> str:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float):
        return f"{value:.0f}" if 1_000 <= abs(value) < 1e15 else f"{value:.3g}"
    text = str(value)
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"
