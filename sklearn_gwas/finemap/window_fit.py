"""The work on one window, and what is kept of it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.data.locus import Locus
from sklearn_gwas.data.source import _MatrixWindow
from sklearn_gwas.finemap.calls import CallsLD
from sklearn_gwas.finemap.engine import SingleEffects
from sklearn_gwas.finemap.ld import DenseLD, FactorLD, LDOperator, PartLD
from sklearn_gwas.finemap.loci import LocusPosterior
from sklearn_gwas.finemap.sets import PureRun, pure_run
from sklearn_gwas.finemap.windows import Window

_RIDGE = 1e-3
MAX_MATRIX_VARIANTS = 40_000  # 6.4 GB


@dataclass(frozen=True)
class WindowTask:
    """A window's usable variants. ``columns`` have a value for each, and go to the ``model``."""

    locus: Locus
    window: Window
    model: Callable[..., LocusPosterior]
    columns: dict[str, Floats]
    n_genomes: int | None
    coverage: float
    min_purity: float


@dataclass(frozen=True)
class WindowFit:
    """The active effects of a window, with a column for each of the data's ``rows``.

    A window that can give no credible set keeps only its core, which bounds a genome's memory.
    ``pure_mass`` is how much of each effect lies on variants that are pure together.
    """

    rows: Indices
    core: slice
    effects: SingleEffects
    runs: list[PureRun]
    pure_mass: Floats
    noise_variance: float
    inflation: float
    heritability: float


def fit_window(task: WindowTask) -> WindowFit:
    """Fit the model, and read from the LD all that credible sets will need of it."""
    locus, ld = task.locus, _operator(task)
    inflation = locus.inflation(ld.column)
    posterior = task.model(locus.z, ld, locus.n, inflation=inflation, **task.columns)
    effects = posterior.effects
    effects = effects.part(effects.active[: 0 if effects.diverged else None])
    runs = [pure_run(each, ld, task.min_purity) for each in effects.inclusion]
    mass = np.array([effects.inclusion[k, run.members].sum() for k, run in enumerate(runs)])
    rows = locus.rows
    core = slice(*np.searchsorted(rows, [task.window.core.start, task.window.core.stop]))
    if not (mass >= task.coverage).any() and len(rows[core]) < len(rows):
        effects = effects.part(slice(None), core, np.float32)
        rows, core, runs = rows[core], slice(None), []
    return WindowFit(
        rows, core, effects, runs, mass, posterior.noise_variance, inflation, posterior.heritability
    )


def _operator(task: WindowTask) -> LDOperator:
    """Genotypes, unless the panel has so many that the matrix is much smaller."""
    window = task.locus.ld
    if isinstance(window, _MatrixWindow) and len(window.parts) == 1:
        return PartLD(*window.parts[0])  # a copy would take longer than the fit
    genomes_per_variant = (task.n_genomes or 0) / len(task.locus.z)
    if genomes_per_variant <= 4 and (calls := CallsLD.of(window)):
        return calls
    if genomes_per_variant <= 2 and (factor := window.factor()) is not None:
        return FactorLD(factor)
    if len(task.locus.z) > MAX_MATRIX_VARIANTS:
        raise InputError(
            f"A window has {len(task.locus.z):,} variants, and with this panel the limit is "
            f"{MAX_MATRIX_VARIANTS:,}. Use a narrower window or region, or leave out rare variants."
        )
    matrix = window.matrix()
    for bridge in task.window.bridges:
        _complete(matrix, *np.searchsorted(task.locus.rows, bridge))
    return DenseLD(matrix)


def _complete(matrix: Floats, a: int, b: int, c: int, d: int) -> None:
    """Fill in the LD of ``a:b`` with ``c:d`` that their LD with ``b:c`` implies."""
    between = matrix[b:c, b:c] + _RIDGE * np.eye(c - b)
    values, vectors = np.linalg.eigh(between)  # LD from files can be indefinite
    left = matrix[a:b, b:c] @ vectors / np.maximum(values, _RIDGE)
    matrix[a:b, c:d] = (left @ (vectors.T @ matrix[b:c, c:d])).clip(-1, 1)
    matrix[c:d, a:b] = matrix[a:b, c:d].T
