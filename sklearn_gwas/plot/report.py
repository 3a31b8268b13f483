"""``report.html``: one page with no script, which needs no other file and no network."""

import warnings
from base64 import b64encode
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from sklearn_gwas.core.errors import MissingExtraError
from sklearn_gwas.data.summary import SummaryData
from sklearn_gwas.plot import illustrations
from sklearn_gwas.plot.illustrations import Illustration
from sklearn_gwas.plot.markup import Markup, element, table
from sklearn_gwas.plot.papers import papers_of

_ROWS_OF_FINDINGS, _ROWS_OF_OTHERS, _MOST_COLUMNS = 100, 25, 30
_STUDIES_DRAWN, _WORST_BLOCKS = 3, 5
_STRENGTHS = ["w", "pip", "neg_log10_p", "max_abs_z"]
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = Markup("""
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 60rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { margin-bottom: 0 }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ccc }
p { margin: .4rem 0 }
figure { margin: 1.5rem 0 }
img { max-width: 100% }
pre { overflow-x: auto }
figcaption, .aside { color: #555; font-size: 14px }
summary { cursor: pointer; font-weight: 600; margin: .6rem 0 }
.warning { border-left: 4px solid #d55e00; background: #fdf3ec; padding: .4rem .8rem }
.table { overflow: auto; max-height: 28rem }
table { border-collapse: collapse; font-size: 13px; white-space: nowrap }
th, td { padding: .15rem .6rem; text-align: left }
th { position: sticky; top: 0; background: #e8e8e8 }
tbody tr:nth-child(even) { background: #f6f6f6 }
.number { text-align: right; font-variant-numeric: tabular-nums }
""")


def report_page(
    record: dict[str, Any],
    lines: list[str],
    tables: dict[str, pd.DataFrame],
    models: list[Any],
    studies: dict[str, SummaryData],
) -> str:
    """The page of a command's findings, its checks, and how it was run.

    ``record`` has the ``command``, its ``parameters`` and the ``versions``. ``tables`` are by
    file name, the findings first.
    """
    title, subject = f"sklearn-gwas {record['command']}", ", ".join(studies)
    figures = (figure for model in models for figure in illustrations.of_findings(model, tables))
    findings = [*_sentences(lines), *_figures(figures), *_tables(tables)]
    body = [
        element("h1", title),
        element("p", subject, class_="aside"),
        *_warnings(studies),
        *([element("h2", "Findings"), *findings] if findings else []),
        *_studies(studies),
        *_provenance(record, models),
    ]
    head = [
        element("meta", charset="utf-8"),
        element("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("title", f"{title}: {subject}" if subject else title),
        element("style", _STYLE),
    ]
    page = element("html", element("head", *head), element("body", *body), lang="en")
    return f"<!DOCTYPE html>\n{page}\n"


def _sentences(lines: Iterable[str]) -> Iterator[Markup]:
    return (element("pre" if "\n" in line else "p", line) for line in lines)


def _warnings(studies: dict[str, SummaryData]) -> Iterator[Markup]:
    for name, data in studies.items():
        start = f"Warning for {name}" if len(studies) > 1 else "Warning"
        for text in data.report.warnings:
            yield element("p", f"{start}: {text}", class_="warning")


def _figures(figures: Iterable[Illustration]) -> Iterator[Markup]:
    for figure in figures:
        try:
            source = f"data:image/png;base64,{b64encode(figure.png()).decode()}"
        except MissingExtraError as error:
            yield element("p", f"The figures are left out. {error}", class_="aside")
            return
        except Exception as error:  # a picture must not cost the user a finished analysis
            message = f"A figure could not be drawn: {error!r}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
            yield element("p", message, class_="warning")
            continue
        image = element("img", src=source, alt=figure.caption, width=round(96 * figure.inches[0]))
        yield element("figure", image, element("figcaption", figure.caption))


def _tables(tables: dict[str, pd.DataFrame]) -> Iterator[Markup]:
    """The compressed tables have a row for each variant, and are left to their files."""
    shown = {name: frame for name, frame in tables.items() if not name.endswith(".gz")}
    for k, (name, frame) in enumerate(shown.items()):
        most, state = (_ROWS_OF_OTHERS, {}) if k else (_ROWS_OF_FINDINGS, {"open": ""})
        title = f"{name}: {len(frame):,} row{'' if len(frame) == 1 else 's'}"
        if len(frame) > most:
            strength = next((column for column in _STRENGTHS if column in frame), None)
            if strength is None:
                frame, title = frame.head(most), f"{title}; here the first {most}"
            else:
                frame = frame.nlargest(most, strength)
                title = f"{title}; here the {most} with the largest {strength}"
        if frame.shape[1] > _MOST_COLUMNS:
            title = f"{title}; {_MOST_COLUMNS} of its {frame.shape[1]:,} columns"
        summary = element("summary", title)
        yield element("details", summary, table(frame.iloc[:, :_MOST_COLUMNS]), **state)


def _studies(studies: dict[str, SummaryData]) -> Iterator[Markup]:
    if not studies:
        return
    yield element("h2", "The data, and their fit with the LD panel")
    mismatch = pd.Series({name: data.report.mismatch for name, data in studies.items()})
    drawn = mismatch.fillna(0).nlargest(_STUDIES_DRAWN).index
    for name, data in studies.items():
        if len(studies) > 1:
            yield element("h3", name)
        yield element("ul", *(element("li", line) for line in data.report.lines()))
        if name in drawn:
            yield from _figures(illustrations.of_study(data))
        if len(blocks := data.report.blocks.dropna(subset="mismatch")):
            worst = table(blocks.nlargest(_WORST_BLOCKS, "mismatch"))
            yield element("details", element("summary", "The blocks that fit worst"), worst)
    yield element(
        "p",
        "dropped.tsv.gz gives each dropped variant's reason, changed.tsv the variants that were "
        "mended or set aside, and blocks.tsv the fit of every block.",
        class_="aside",
    )


def _provenance(record: dict[str, Any], models: list[Any]) -> Iterator[Markup]:
    yield element("h2", "How it was run")
    yield element("p", ", ".join(f"{name} {v}" for name, v in record["versions"].items()))
    given = [
        (name, ", ".join(map(str, value)) if isinstance(value, list) else str(value))
        for name, value in record["parameters"].items()
        if name != "out" and value not in (None, [])  # the page may be moved
    ]
    yield table(pd.DataFrame(given, columns=["parameter", "value"]))
    if papers := papers_of(models):
        yield element("h2", "Papers to cite")
        yield element("ul", *(element("li", paper) for paper in papers))
