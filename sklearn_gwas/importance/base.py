"""The base class of importance models, which keeps any of them valid."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import DataWarning, InputError
from sklearn_gwas.core.runner import random_stream
from sklearn_gwas.importance.step import BlockResult, ImportanceStep, collect
from sklearn_gwas.knockoffs.importances import Entries
from sklearn_gwas.knockoffs.knockoff_data import MODEL_STREAM, KnockoffData, KnockoffTask
from sklearn_gwas.knockoffs.relabelling import Relabelling

_MOST_ROWS = 15_000  # 1.8 GB


def across_copies(within: Floats, between: Floats, n_copies: int) -> Floats:
    """The matrix with ``within`` in each copy's own block, and ``between`` in all others."""
    p = len(within)
    if n_copies * p > _MOST_ROWS:
        raise InputError(
            f"{n_copies} copies of {p:,} variants need a matrix of {n_copies * p:,} rows; the "
            f"limit is {_MOST_ROWS:,}. Use fewer knockoffs or smaller blocks, or subclass "
            "BaseImportance and work with covariance_times."
        )
    full = np.tile(between, (n_copies, n_copies))
    for start in range(0, len(full), p):
        full[start : start + p, start : start + p] = within
    return full


def _covariance(ld: Floats, d: Floats, n_copies: int) -> Floats:
    full = across_copies(ld, ld - d, n_copies)
    full.flags.writeable = False
    return full


@dataclass(frozen=True)
class KnockoffBlock:
    """One draw in one LD block, with the copies of each group in random order.

    Attributes
    ----------
    z : array of shape (M + 1, p)
        One row a copy, with unit noise. Which of them is the original is hidden.
    ld, d : arrays of shape (p, p)
        Σ and D. Within a copy z has covariance Σ, and between two copies Σ − D.
    groups : array of shape (p,)
        Labels from 0.
    annotations : DataFrame or None
        One row a variant.
    n : float
        The sample size.
    rng : numpy.random.Generator
        This block and draw's own stream, which follows the sampler's seed.
    """

    z: Floats
    ld: Floats
    d: Floats
    groups: Indices
    annotations: pd.DataFrame | None
    n: float
    rng: np.random.Generator
    _shared: dict[Any, Any] = field(default_factory=dict, repr=False)

    def once[Result](self, prepare: Callable[[Floats, Floats, int], Result]) -> Result:
        """``prepare(ld, d, M + 1)``, computed once for all the draws of this block.

        Give the same function or method each time, not a new lambda.
        """
        if prepare not in self._shared:
            self._shared[prepare] = prepare(self.ld, self.d, len(self.z))
        return self._shared[prepare]

    def covariance(self) -> Floats:
        """The full covariance of ``z.ravel()``, with (M + 1)·p rows. It is read-only."""
        return self.once(_covariance)

    def covariance_times(self, effects: Floats) -> Floats:
        """The covariance times ``effects`` of shape (M + 1, p), without forming it."""
        own = effects @ self.d
        return own + (effects.sum(axis=0) @ self.ld - own.sum(axis=0))


class BaseImportance(ImportanceStep, ABC):
    """Subclass this and write :meth:`importance` to put any model between sampler and filter.

    The copies are relabelled at random before the model sees them, so it cannot favour the
    originals. A subclass with an ``n_jobs`` parameter uses it; others use the sampler's.

    Attributes
    ----------
    importances_ : Importances
    """

    @abstractmethod
    def importance(self, block: KnockoffBlock) -> Floats:
        """A finite number for each entry of ``block.z``; larger means more important."""

    def fit(self, X: KnockoffData, y: None = None) -> Self:
        """Run the model on every block and draw."""
        knockoffs = self._knockoffs(X)
        self._check_parameters()
        model = copy.copy(self)  # workers need no earlier fit
        model.__dict__.pop("importances_", None)
        annotations = knockoffs.data.annotations
        results = knockoffs.map(
            partial(_fit_block, model, knockoffs.data.n),
            type(self).__name__,
            getattr(self, "n_jobs", None),
            lambda rows: None if annotations is None else annotations.iloc[rows],
        )
        self.importances_ = collect(knockoffs, results)
        if not len(self.importances_.entries.draw):
            message = f"{self!r} gave all copies equal importance, so nothing can be selected."
            hint = f"A lasso's alpha should be near 3/√n = {3 / np.sqrt(knockoffs.data.n):.2g}."
            warnings.warn(f"{message} {hint}", DataWarning, stacklevel=2)
        return self

    def _check_parameters(self) -> None:
        """Refuse wrong parameters before any work."""


def _fit_block(
    model: BaseImportance, n: float, task: KnockoffTask, annotations: pd.DataFrame | None
) -> BlockResult:
    factors, drawn = task.sample()
    working, index = task.working, task.working.source.index
    ld, d = factors.matrices(working.places)
    groups = pd.factorize(factors.groups[working.places])[0]
    for array in (ld, d, groups):
        array.flags.writeable = False
    labels, seen = Relabelling.of(task, factors, every_group=True), working.places
    values = np.empty((*drawn.shape[:2], len(seen)))
    shared: dict[Any, Any] = {}
    for draw, z in enumerate(labels.hide(drawn).astype(float)):
        rng = random_stream(task.seed, index, MODEL_STREAM, draw)
        table = None if annotations is None else annotations.reset_index(drop=True)
        block = KnockoffBlock(z.take(seen, axis=1), ld, d, groups, table, n, rng, shared)
        values[draw] = _ask(model, block, index)
    draws, variants = np.nonzero(np.ptp(values, axis=1))
    revealed = labels.reveal(draws, seen[variants], values[draws, :, variants])
    entries = Entries(draws.astype("i2"), working.rows[variants].astype("i4"), revealed)
    return BlockResult(index, factors.groups, entries)


def _ask(model: BaseImportance, block: KnockoffBlock, index: int) -> Floats:
    where = f"in block {index} ({len(block.z)} copies of {len(block.ld):,} variants)"
    try:
        answer = model.importance(block)
    except Exception as error:
        error.add_note(f"Raised by {model!r} {where}.")
        raise
    try:
        values = np.asarray(answer, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{model!r} gave importances that are not numbers {where}.") from error
    if values.shape not in (block.z.shape, (block.z.size,)):
        raise InputError(
            f"{model!r} gave importances of shape {values.shape} {where}. "
            f"It must give {block.z.size:,}: one for each entry of z."
        )
    if not np.isfinite(values).all():
        raise InputError(f"{model!r} gave NaN or infinite importances {where}.")
    return values.reshape(block.z.shape)
