"""The lasso on summary statistics: CIT-Lasso's importance model, and a polygenic score."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import erf
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.checks import check_choice, check_number
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.core.lasso import Gram, basil
from sklearn_gwas.core.runner import run_blocks
from sklearn_gwas.data.scoring import align, explained_variance
from sklearn_gwas.data.summary import SummaryData
from sklearn_gwas.data.working import WorkingBlock
from sklearn_gwas.importance.step import BlockResult, ImportanceStep, collect
from sklearn_gwas.knockoffs.importances import Entries, Importances
from sklearn_gwas.knockoffs.knockoff_data import KnockoffData, KnockoffTask
from sklearn_gwas.knockoffs.relabelling import Relabelling

_SHARE_OF_MAXIMUM = 0.6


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
        knockoffs = None if isinstance(X, SummaryData) else self._knockoffs(X)
        data: Any = X if knockoffs is None else knockoffs.data
        self.check_parameters()
        ridge, root_n = float(self.ridge), np.sqrt(data.n)
        alpha = self._alpha(data, 1 if knockoffs is None else knockoffs.n_knockoffs + 1)
        penalty = self._penalty(data)
        if knockoffs is None:
            tasks = ((block, penalty[block.rows]) for block in data.working_blocks())
            work = partial(_fit_plain, alpha * root_n, ridge)
            fits = list(run_blocks(work, tasks, n_jobs=self.n_jobs, description="Lasso"))
            entries = Entries.join([entries for entries, _ in fits])
            fitted = Importances(entries, np.arange(data.shape[1]), 1, 0, data, data)
        else:
            solve = partial(_fit_knockoffs, alpha * root_n, ridge)
            fits = list(knockoffs.map(solve, "Knockoffs and lasso", self.n_jobs, penalty.take))
            fitted = collect(knockoffs, (result for result, _ in fits))
        if unconverged := sum(not converged for _, converged in fits):
            message = f"The lasso did not converge in {unconverged} blocks. Raise ridge or alpha."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        signed = fitted.entries.values
        scale = np.sqrt(data.phi[fitted.entries.variant, None])
        self._coef = fitted.entries._replace(values=signed * scale / root_n, ties=None)
        signed[:] = np.abs(signed) / root_n
        self.alpha_, self.importances_ = alpha, fitted
        return self

    @property
    def coef_(self) -> Floats:
        """Standardised effects."""
        check_is_fitted(self, "importances_")
        fitted = self.importances_
        coef = self._coef.dense(fitted.n_draws, len(fitted.groups))
        return coef if fitted.n_knockoffs else coef[0, 0]

    def score(self, X: KnockoffData | SummaryData, y: None = None) -> float:
        """The share of the trait's variance in ``X`` that the effects explain: 2βᵀz/√n − βᵀAβ.

        With knockoffs it counts all copies alike, and is the mean over the draws.
        """
        check_is_fitted(self, "importances_")
        fitted = self.importances_
        if not fitted.n_knockoffs:
            data = X if isinstance(X, SummaryData) else self._knockoffs(X).data
            return explained_variance(self.coef_, fitted.study, data, self.n_jobs)
        X = self._knockoffs(X)
        if (X.n_draws, X.n_knockoffs) != (fitted.n_draws, fitted.n_knockoffs):
            raise InputError("score needs as many draws and knockoffs as fit had.")
        rows, signs = (array[self._coef.variant] for array in align(fitted.study, X.data))
        values = self._coef.values * (signs * np.sqrt(X.data.n))[:, None]
        kept = np.flatnonzero((rows >= 0) & X.data.usable[rows])
        coef = Entries(self._coef.draw, rows, values).take(kept[np.argsort(rows[kept])])

        def within(rows: Any) -> Entries:
            return coef.take(slice(*np.searchsorted(coef.variant, [rows[0], rows[-1] + 1])))

        return float(sum(X.map(_explained, "Scoring", self.n_jobs, within)) / X.data.n / X.n_draws)

    def _alpha(self, data: SummaryData, n_copies: int) -> float:
        if not isinstance(self.alpha, str):
            return float(self.alpha)
        largest = expected_maximum(n_copies * int(data.usable.sum()))
        return float(_SHARE_OF_MAXIMUM * largest / np.sqrt(data.n))

    def _penalty(self, data: SummaryData) -> Floats:
        factor: Any = self.penalty_factor
        if factor is None:
            return np.ones(data.shape[1])
        if isinstance(factor, str):
            names = [] if data.annotations is None else list(data.annotations)
            if data.annotations is None or factor not in names:
                raise InputError(f"penalty_factor={factor!r} is not among the annotations {names}.")
            factor = data.annotations[factor]
        factor = np.array(factor, float)
        if factor.shape != (data.shape[1],) or not (factor > 0).all():
            raise InputError(
                f"penalty_factor must be positive, for each of the {data.shape[1]:,} variants."
            )
        return factor


def _solve(
    z: Floats,
    gram: Gram,
    lam: float,
    ridge: float,
    penalty: Floats,
    seen: Any,
    rows: Any,
    labels: Relabelling | None = None,
) -> tuple[Entries, bool]:
    """Fit the variants at ``seen``. Copies with no effect are ordered by how near they came."""
    everywhere = np.full(z.shape[-1], np.inf)
    everywhere[seen] = penalty
    hidden = z if labels is None else labels.hide(z)
    beta, residual, converged = basil(hidden, gram, lam, ridge, everywhere)
    if labels is not None:
        beta, residual = labels.reveal(beta), labels.reveal(residual)
    draw, variant = np.nonzero(beta.any(axis=1)[:, seen])
    at = draw, slice(None), seen[variant]
    return Entries(draw, rows[variant], beta[at], np.abs(residual[at])), converged


def _fit_plain(lam: float, ridge: float, task: tuple[WorkingBlock, Floats]) -> tuple[Any, bool]:
    block, penalty = task
    ld = block.source.working_ld()
    z = np.zeros((1, 1, len(ld)))
    z[..., block.places] = block.z(ld.__getitem__)
    return _solve(z, Gram.dense(ld, ld), lam, ridge, penalty, block.places, block.rows)


def _fit_knockoffs(
    lam: float, ridge: float, task: KnockoffTask, penalty: Floats
) -> tuple[Any, bool]:
    (factors, z), block = task.sample(), task.working
    gram, seen = Gram.factored(factors.upper, factors.kept), factors.rank[block.places]
    labels = Relabelling.of(task, factors, every_group=False) if block.effects.any() else None
    entries, converged = _solve(z, gram, lam, ridge, penalty, seen, block.rows, labels)
    return BlockResult(block.source.index, factors.groups, entries), converged


def _explained(task: KnockoffTask, coef: Entries) -> float:
    if not len(coef.draw):
        return 0.0
    (factors, z), block = task.sample(), task.working
    rows, column = np.unique(coef.variant, return_inverse=True)
    active = np.searchsorted(block.rows, rows)
    beta = coef._replace(variant=column).dense(len(z), len(rows))
    ld, d = factors.matrices(block.places[active])
    total, flat = beta.sum(axis=1), beta.reshape(-1, len(rows))
    z = z[..., factors.rank[block.places[active]]] * block.scale[active]
    return float(2 * np.vdot(beta, z) - np.vdot(flat @ d, flat) - np.vdot(total @ (ld - d), total))
