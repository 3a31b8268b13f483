"""The work on one window, and what is kept of it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.data.locus import Locus
from sklearn_gwas.finemap.engine import SingleEffects
from sklearn_gwas.finemap.ld import DenseLD, FactorLD, LDOperator
from sklearn_gwas.finemap.loci import LocusPosterior
from sklearn_gwas.finemap.sets import PureRun, pure_run


@dataclass(frozen=True)
class WindowTask:
    """A window's usable variants. ``core`` is a span of them; ``columns`` go to the ``model``."""

    locus: Locus
    core: slice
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
    rows, core = locus.rows, task.core
    if not (mass >= task.coverage).any() and len(rows[core]) < len(rows):
        effects = effects.part(slice(None), core, np.float32)
        rows, core, runs = rows[core], slice(None), []
    return WindowFit(
        rows, core, effects, runs, mass, posterior.noise_variance, inflation, posterior.heritability
    )


def _operator(task: WindowTask) -> LDOperator:
    """Genotypes, unless the panel has so many that the matrix is much smaller."""
    window = task.locus.ld
    if (task.n_genomes or 0) <= 2 * len(task.locus.z) and (factor := window.factor()) is not None:
        return FactorLD(factor)
    return DenseLD(window.matrix())
