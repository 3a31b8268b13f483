"""Which figures a report gets, and their pictures.

The margins are fixed beforehand: fitting them to the labels would draw each figure twice.
"""

import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sklearn_gwas.core.errors import import_extra
from sklearn_gwas.data.summary import SummaryData
from sklearn_gwas.plot import agreement, genome, matrices, rankings, regional
from sklearn_gwas.plot.drawing import plain

_DPI = 120
_LETTER = 0.085  # inches, for a wide one
_MOST_LOCI = 3


@dataclass(frozen=True)
class Illustration:
    """A figure to draw: the size of its axes, and its left, bottom, right and top margins."""

    caption: str
    draw: Callable[..., Any]
    size: tuple[float, float]
    margins: tuple[float, float, float, float] = (0.85, 0.55, 0.25, 0.35)

    @property
    def inches(self) -> tuple[float, float]:
        left, bottom, right, top = self.margins
        return left + self.size[0] + right, bottom + self.size[1] + top

    def png(self) -> bytes:
        figure = import_extra("matplotlib.figure", "plot").Figure(self.inches, _DPI)
        canvas = import_extra("matplotlib.backends.backend_agg", "plot").FigureCanvasAgg(figure)
        self.draw(ax=figure.add_axes(np.r_[self.margins[:2], self.size] / np.tile(self.inches, 2)))
        picture = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"Glyph \d+")  # the page's tables have the full name
            canvas.print_png(picture, pil_kwargs={"compress_level": 1})
        return picture.getvalue()


def of_findings(model: Any, tables: dict[str, pd.DataFrame]) -> Iterator[Illustration]:
    """The figures of one fitted model, whose findings are the first of the ``tables``."""
    found = next(iter(tables.values()))
    if hasattr(model, "w_"):
        yield Illustration(
            "W is how far a variant leads its knockoffs. Coloured variants are selected.",
            partial(genome.manhattan, model, found),
            (8.0, 3.1),
        )
        yield from _loci(model, found, 1)
    elif hasattr(model, "pip_"):
        yield from _loci(model, found, _MOST_LOCI)
        if len(table := tables.get("enrichment.tsv", pd.DataFrame())):
            caption = "Enrichment of the causal variants in each annotation, with 95% intervals."
            yield _rows(caption, partial(rankings.enrichment, table), table["annotation"])
    elif hasattr(model, "results_"):
        yield from _genes(tables["genes.tsv"], model.alpha)
    elif hasattr(model, "studies_"):
        side = matrices.side_of(len(model.studies_), 0.5)
        yield Illustration(
            "Studies that share people are correlated, and share their weight.",
            partial(matrices.studies, model),
            (1.7 * side, side),
            _matrix_margins(model.studies_["study"], 0.25),
        )
    elif len(getattr(model, "pairs_", ())):
        side = matrices.side_of(len(model.traits_), 0.95)
        yield Illustration(
            "Bold type, or a dot, marks an interval that excludes 0. The diagonal is heritability.",
            partial(matrices.correlations, model),
            (side, side),
            _matrix_margins(model.traits_["trait"], 0.9),
        )


def of_study(data: SummaryData) -> Iterator[Illustration]:
    """The figure of a study's fit with its panel, if it was checked."""
    if not np.isnan(data.expected_z).all():
        yield Illustration(
            "With a panel that fits, the variants lie along the diagonal.",
            partial(agreement.expected_z, data),
            (3.6, 3.6),
            (0.85, 0.55, 1.0, 0.15 + 0.21 * data.report.changed["action"].nunique()),
        )


def _loci(model: Any, found: pd.DataFrame, most: int) -> Iterator[Illustration]:
    """The strongest findings that do not show in one another's figure."""
    if found.empty and hasattr(model, "pip_"):
        caption = "The locus with the largest |z|. It has no credible set."
        yield Illustration(caption, partial(regional.locus, model, selected=found), (8.0, 3.0))
    for _ in range(most):
        if found.empty:
            return
        lead = found.iloc[found["z"].abs().argmax()]
        name = "" if pd.isna(lead["variant_id"]) else f" of {lead['variant_id']}"
        caption = f"The locus{name}, with z = {lead['z']:.1f}."
        yield Illustration(caption, partial(regional.locus, model, selected=found), (8.0, 3.0))
        if pd.isna(lead["pos"]):
            return
        far = (found["pos"] - lead["pos"]).abs() > 2 * regional.FLANK
        found = found[far | (found["chrom"] != lead["chrom"])]


def _genes(table: pd.DataFrame, alpha: float) -> Iterator[Illustration]:
    tests = [table]
    if "neg_log10_p_before" in table:
        tests.insert(0, table.assign(neg_log10_p=table["neg_log10_p_before"]))
    if len(tested := tests[0].dropna(subset="neg_log10_p")):
        draw = partial(rankings.conditioning, *tests, alpha=alpha)
        yield _rows("The strongest genes, in genome order.", draw, tested["gene"])


def _rows(caption: str, draw: Callable[..., Any], names: pd.Series) -> Illustration:
    size = 5.5, rankings.height(min(len(names), rankings.N_ROWS))
    return Illustration(caption, draw, size, (_room_for(names), 0.55, 0.25, 0.35))


def _matrix_margins(names: pd.Series, right: float) -> tuple[float, float, float, float]:
    room = _room_for(names)
    return room, 0.75 * room + 0.1, right, 0.35


def _room_for(names: pd.Series) -> float:
    return 0.3 + _LETTER * len(plain(max(map(str, names), key=len)))
