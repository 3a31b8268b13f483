"""The lasso on summary statistics: CIT-Lasso's importance model, and a polygenic score."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy.special import erf
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.checks import check_choice, check_number
from sklearn_gwas.core.errors import DataWarning, InputError
from sklearn_gwas.core.lasso import Solution, basil, screened_basil
from sklearn_gwas.core.runner import run_blocks
from sklearn_gwas.data.scoring import align, explained_variance
from sklearn_gwas.data.summary import SummaryData
from sklearn_gwas.data.working import WorkingBlock, finite_size
from sklearn_gwas.importance.step import BlockResult, ImportanceStep, collect
from sklearn_gwas.knockoffs.importances import Entries, Importances
from sklearn_gwas.knockoffs.knockoff_data import KnockoffData, KnockoffTask
from sklearn_gwas.knockoffs.relabelling import Relabelling

_SHARE_OF_MAXIMUM = 0.6
# Bounds on alpha·√n. Under the first, over √genomes, the lasso fits the errors of the panel's LD,
# which all pseudo-cohorts share. Under the second it spends minutes on the knockoffs' noise.
_PANEL_BOUND, _KNOCKOFF_BOUND = 15.0, 1.0


def expected_maximum(count: int) -> float:
    """E‖N(0, I)‖∞ in ``count`` dimensions."""
    grid = np.linspace(0, 10, 2_001)
    return float(np.trapezoid(1 - erf(grid / np.sqrt(2)) ** count, grid))


class SummaryLassoBASIL(ImportanceStep):
    """The lasso on z-scores, solved by batch screening along a path of penalties.

    It minimises ½βᵀAβ − βᵀz/√n + ½·ridge·‖β‖² + alpha·‖β‖₁, where A is the covariance of z and
    its knockoffs, or the LD for plain :class:`SummaryData`. With a finite panel, z is first divided
    by √φ, and ``coef_`` is scaled back.

    Parameters
    ----------
    alpha : "auto" or float
        The penalty λ. "auto" is 0.6·E‖N(0, I)‖∞/√n over all variants and copies, about 3/√n.
        With a panel of G genomes, a number is raised to 15/√(G·n), and with knockoffs to 1/√n.
    ridge : float
        Added to the diagonal of A.
    n_jobs : int, optional
        Cores to use; by default the sampler's.
    penalty_factor : str or array of shape (p,), optional
        Multiplies each variant's penalty, and that of its copies; a name is a column of the
        annotations. Smaller factors favour a variant. They must not depend on this study's z.

    Attributes
    ----------
    coef_ : array of shape (n_draws, M + 1, p), or (p,) without knockoffs
        Standardised effects.
    alpha_ : float
        The penalty that was used.
    importances_ : Importances
    """

    def __init__(
        self,
        alpha: float | str = "auto",
        ridge: float = 0.01,
        n_jobs: int | None = None,
        *,
        penalty_factor: str | Floats | None = None,
    ) -> None:
        self.alpha = alpha
        self.ridge = ridge
        self.n_jobs = n_jobs
        self.penalty_factor = penalty_factor

    def check_parameters(self) -> None:
        """Refuse wrong parameters."""
        check_number(self.ridge, "ridge", ends="[)")
        if isinstance(self.alpha, str):
            check_choice(self.alpha, "alpha", ["auto"])
        else:
            check_number(self.alpha, "alpha")

    def fit(self, X: KnockoffData | SummaryData, y: None = None) -> Self:
        """Fit every block and draw."""
        data = X if isinstance(X, SummaryData) else self._knockoffs(X).data
        self.check_parameters()
        alpha = self._alpha(data, 1 if isinstance(X, SummaryData) else X.n_knockoffs + 1)
        problem = _Problem(X, alpha, float(self.ridge), self._penalty(data), self.n_jobs)
        # A search fits some of the cohorts only to score one draw, so the others wait to be needed.
        if X is data or len(data) == data.n_folds:
            _ = problem.solution
        self._problem, self.alpha_ = problem, alpha
        return self

    @property
    def importances_(self) -> Importances:  # type: ignore[override]
        """The absolute effects, on the scale where z has unit noise."""
        check_is_fitted(self, "alpha_")
        return self._problem.solution[0]

    @property
    def coef_(self) -> Floats:
        """Standardised effects."""
        fitted = self.importances_
        coef = self._problem.solution[1].dense(fitted.n_draws, len(fitted.groups))
        return coef if fitted.n_knockoffs else coef[0, 0]

    def score(self, X: KnockoffData | SummaryData, y: None = None) -> float:
        """The share of the trait's variance in ``X`` that the effects explain: 2βᵀz/√n − βᵀAβ.

        With knockoffs it is that of the first draw, and counts all copies alike.
        """
        check_is_fitted(self, "alpha_")
        source = self._problem.X
        if isinstance(source, SummaryData):
            data = X if isinstance(X, SummaryData) else self._knockoffs(X).data
            return explained_variance(self.coef_, source, data, self.n_jobs)
        X = replace(self._knockoffs(X), n_draws=1)
        if X.n_knockoffs != source.n_knockoffs:
            raise InputError("score needs as many knockoffs as fit had.")
        if len(X) == X.data.n_folds and not np.array_equal(X.data.z, source.data.z):
            X = replace(X, seed=source.seed + 1)  # another study's copies need noise of their own
        coef = self._problem.first_draw.solution[1]
        rows, signs = (array[coef.variant] for array in align(source.data, X.data))
        values = coef.values * (signs * np.sqrt(X.data.n))[:, None]
        kept = np.flatnonzero((rows >= 0) & X.data.usable[rows])
        coef = Entries(coef.draw, rows, values).take(kept[np.argsort(rows[kept])])

        def within(rows: Any) -> Entries:
            return coef.take(slice(*np.searchsorted(coef.variant, [rows[0], rows[-1] + 1])))

        return float(sum(X.map(_explained, "Scoring", self.n_jobs, within)) / X.data.n)

    def _alpha(self, data: SummaryData, n_copies: int) -> float:
        root_n = np.sqrt(data.n)
        if isinstance(self.alpha, str):
            largest = expected_maximum(n_copies * int(data.usable.sum()))
            return float(_SHARE_OF_MAXIMUM * largest / root_n)
        if (genomes := finite_size(data.n_reference)) is None:
            return float(self.alpha)
        lowest = max(_PANEL_BOUND / np.sqrt(genomes), _KNOCKOFF_BOUND * (n_copies > 1)) / root_n
        if self.alpha < lowest and len(data) == data.n_folds:
            message = (
                f"alpha={self.alpha:.3g} was raised to {lowest:.3g}. A smaller one fits noise "
                f"with a panel of {genomes:,.0f} genomes. The usual one is near {3 / root_n:.2g}."
            )
            warnings.warn(message, DataWarning, stacklevel=3)
        return float(max(self.alpha, lowest))

    def _penalty(self, data: SummaryData) -> Floats:
        factor: Any = self.penalty_factor
        if factor is None:
            return np.ones(data.shape[1])
        if isinstance(factor, str):
            names = [] if data.annotations is None else list(data.annotations)
            if data.annotations is None or factor not in names:
                raise InputError(f"penalty_factor={factor!r} is not among the annotations {names}.")
            factor = data.annotations[factor]
        factor = np.array(factor)
        if factor.shape != (data.shape[1],) or factor.dtype.kind not in "iuf":
            raise InputError(
                f"penalty_factor needs a number for each of the {data.shape[1]:,} rows of "
                f"data.variants; got {factor.dtype} of shape {factor.shape}."
            )
        if not (factor > 0).all():
            raise InputError(
                "penalty_factor must be positive. To favour the variants of a 0/1 annotation, "
                "give 1 - 0.3 * annotation."
            )
        return factor.astype(float)


@dataclass(frozen=True, eq=False, repr=False)
class _Problem:
    """All that a fit depends on, so that a later ``set_params`` cannot change its result."""

    X: KnockoffData | SummaryData
    alpha: float
    ridge: float
    penalty: Floats
    n_jobs: int | None

    @cached_property
    def first_draw(self) -> _Problem:
        X: Any = self.X
        return replace(self, X=replace(X, n_draws=1))

    @cached_property
    def solution(self) -> tuple[Importances, Entries]:
        """The importances and the standardised effects."""
        X, penalty = self.X, self.penalty
        data = X if isinstance(X, SummaryData) else X.data
        root_n = np.sqrt(data.n)
        if isinstance(X, SummaryData):
            tasks = ((block, penalty[block.rows]) for block in data.working_blocks())
            work = partial(_fit_plain, self.alpha * root_n, self.ridge)
            fits = list(run_blocks(work, tasks, n_jobs=self.n_jobs, description="Lasso"))
            entries = Entries.join([entries for entries, _ in fits])
            fitted = Importances(entries, np.arange(data.shape[1]), 1, 0, data, data)
        else:
            solve = partial(_fit_knockoffs, self.alpha * root_n, self.ridge)
            fits = list(X.map(solve, "Knockoffs and lasso", self.n_jobs, penalty.take))
            fitted = collect(X, (result for result, _ in fits))
        if unconverged := sum(not converged for _, converged in fits):
            message = f"The lasso did not converge in {unconverged} blocks. Raise ridge or alpha."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        signed = fitted.entries.values
        scale = np.sqrt(data.phi[fitted.entries.variant, None])
        coef = fitted.entries._replace(values=signed * scale / root_n, ties=None)
        signed[:] = np.abs(signed) / root_n
        return fitted, coef


def _entries(
    solution: Solution, block: WorkingBlock, labels: Relabelling | None = None
) -> tuple[Entries, bool]:
    """Copies with no effect are ordered by how near they came."""
    draw, column = np.nonzero(solution.beta.any(axis=1))
    places = solution.places[column]
    beta, residual = solution.beta[draw, :, column], solution.residual[draw, :, column]
    if labels is not None:
        beta, residual = labels.reveal(draw, places, beta), labels.reveal(draw, places, residual)
    rows = block.rows[block.places.searchsorted(places)]
    return Entries(draw, rows, beta, np.abs(residual)), solution.converged


def _everywhere(penalty: Floats, block: WorkingBlock) -> Floats:
    """The penalties of the panel's variants. Those that the trait lacks never enter."""
    everywhere = np.full(block.source.size, np.inf)
    everywhere[block.places] = penalty
    return everywhere


def _fit_plain(lam: float, ridge: float, task: tuple[WorkingBlock, Floats]) -> tuple[Any, bool]:
    block, penalty = task
    ld = block.source.working_ld()
    z = np.zeros((1, 1, len(ld)))
    z[..., block.places] = block.z(ld.__getitem__)
    return _entries(basil(z, ld, ld, lam, ridge, _everywhere(penalty, block)), block)


def _fit_knockoffs(
    lam: float, ridge: float, task: KnockoffTask, penalty: Floats
) -> tuple[Any, bool]:
    (factors, z), block = task.sample(), task.working
    labels = Relabelling.of(task, factors, every_group=False) if block.effects.any() else None
    hidden = z if labels is None else labels.hide(z)
    solution = screened_basil(hidden, factors.gram, lam, ridge, _everywhere(penalty, block))
    entries, converged = _entries(solution, block, labels)
    return BlockResult(block.source.index, factors.groups, entries), converged


def _explained(task: KnockoffTask, coef: Entries) -> float:
    if not len(coef.draw):
        return 0.0
    (factors, z), block = task.sample(), task.working
    rows, column = np.unique(coef.variant, return_inverse=True)
    active = np.searchsorted(block.rows, rows)
    beta, places = coef._replace(variant=column).dense(1, len(rows))[0], block.places[active]
    fit = np.vdot(beta, z[0][:, places] * block.scale[active])
    return float(2 * fit - factors.variance(places, beta))
