"""The linear and logistic lasso on individuals, by coordinate descent on a working set."""

import warnings

import numpy as np
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.jit import kernel
from sklearn_gwas.correlation.cohort import Cohort, adjust

_MAX_ROUNDS = 200
_MAX_SWEEPS = 200
_MIN_GROWTH = 100
_MIN_WATCHED = 3000
_MIN_CURVATURE = 0.01
_ROUNDING = 1e-6


class IndividualLasso:
    """Minimises mean loss + ``alpha`` ‖b‖₁ for one trait, with unpenalised covariates.

    The loss is half the squared error, or the logistic loss for a binary trait. ``b`` is in
    standardised genotypes. Each :meth:`solve` starts from the last solution, and ends when the
    optimality conditions hold to ``tol * alpha`` over all ``candidates``.
    """

    def __init__(
        self,
        cohort: Cohort,
        trait: int,
        people: Indices,
        candidates: Indices | None = None,
        tol: float = 0.02,
    ) -> None:
        self._cohort, self._trait, self._people, self._tol = cohort, trait, people, tol
        self._binary = bool(cohort.binary[trait])
        self._target = self._outcome(people)
        self._candidates = (
            np.arange(cohort.genotypes.n_variants) if candidates is None else candidates
        )
        self._basis = cohort.basis(people)
        # The working set: the covariates, then variants with the covariates regressed out.
        self._columns = self._basis * np.float32(np.sqrt(len(people)))
        self._coef = np.zeros(len(self._basis), np.float32)
        self._predictor = np.zeros(len(people), np.float32)
        self.variants = np.empty(0, np.intp)
        self._active = np.zeros(cohort.genotypes.n_variants, bool)
        self._descend(0, 1e-4)
        self._scores = self._gradient(self._candidates)
        self.alpha_max = float(self._scores.max(initial=0))

    @property
    def coef(self) -> Floats:
        """The coefficients of ``variants``, none of them zero."""
        return self._coef[len(self._basis) :]

    def solve(self, alpha: float) -> IndividualLasso:
        """Move to the solution at ``alpha``."""
        slack = max(self._tol * alpha, _ROUNDING)
        settled, complete = not len(self.variants), True
        for _ in range(_MAX_ROUNDS):
            if complete:
                watched = self._watch()
            scores = self._scores[watched]
            entering = watched[scores > alpha + slack]
            entering = entering[~self._active[self._candidates[entering]]]
            if settled and not len(entering):
                if complete:
                    return self
                self._scores, complete = self._gradient(self._candidates), True
                continue
            room = max(_MIN_GROWTH, len(self.variants))
            excess = self._scores[entering].max(initial=alpha) - alpha
            if len(entering) > room:
                entering = entering[np.argsort(-self._scores[entering], kind="stable")[:room]]
            self._add(self._candidates[entering])
            # While many variants wait to enter, a precise solution would be thrown away.
            precision = max(slack, 0.1 * excess)
            settled = self._descend(alpha, precision) and precision == slack
            self._drop_zeros()
            self._scores[watched] = self._gradient(self._candidates[watched])
            complete = len(watched) == len(self._candidates)
        warnings.warn(
            f"The lasso stopped at a gradient of {self._scores.max():.3g} for alpha={alpha:.3g}.",
            ConvergenceWarning,
            stacklevel=2,
        )
        return self

    def loss(self, people: Indices) -> float:
        """The summed loss of other people."""
        genotypes, covariates = self._cohort.genotypes, self._cohort.covariates
        values = self.coef @ genotypes.take(self.variants, np.r_[self._people, people])
        own, other = np.split(values, [len(self._people)])
        effects = np.linalg.lstsq(covariates[self._people], self._predictor - own, rcond=1e-8)[0]
        predictor, target = other + covariates[people] @ effects, self._outcome(people)
        if self._binary:
            return float((np.logaddexp(0, predictor) - target * predictor).sum())
        return float(((target - predictor) ** 2).sum() / 2)

    def _watch(self) -> Indices:
        """The candidates most likely to enter. The others wait for the final check."""
        count = max(_MIN_WATCHED, len(self._scores) // 16, 2 * len(self.variants))
        if 2 * count > len(self._scores):
            return np.arange(len(self._scores))
        return np.sort(np.argpartition(-self._scores, count)[:count])

    def _outcome(self, people: Indices) -> Floats:
        values = self._cohort.traits[self._trait, people]
        return (values > 0 if self._binary else values).astype(np.float32)

    def _residual(self) -> Floats:
        return self._target - (expit(self._predictor) if self._binary else self._predictor)

    def _gradient(self, variants: Indices) -> Floats:
        residual = adjust(self._residual(), self._basis) / len(self._people)
        return np.abs(self._cohort.genotypes.products(variants, self._people, residual))

    def _add(self, variants: Indices) -> None:
        columns = adjust(self._cohort.genotypes.take(variants, self._people), self._basis)
        self._columns = np.concatenate([self._columns, columns])
        self._coef = np.concatenate([self._coef, np.zeros(len(variants), np.float32)])
        self.variants = np.concatenate([self.variants, variants])
        self._active[variants] = True

    def _drop_zeros(self) -> None:
        keep = self._coef != 0
        keep[: len(self._basis)] = True
        self._active[self.variants] = keep[len(self._basis) :]
        self.variants = self.variants[keep[len(self._basis) :]]
        self._columns, self._coef = self._columns[keep], self._coef[keep]

    def _descend(self, alpha: float, precision: float) -> bool:
        """Solve on the working set, by Newton steps if logistic. Returns whether it converged."""
        weights = np.ones(len(self._people), np.float32)
        for _ in range(25 if self._binary else 1):
            if self._binary:
                risk = expit(self._predictor)
                weights = np.maximum(risk * (1 - risk), np.float32(_MIN_CURVATURE))
            sweeps = _coordinate_descent(
                self._columns,
                weights,
                self._residual(),
                self._coef,
                len(self._basis),
                float(alpha),
                float(precision),
            )
            self._predictor = self._coef @ self._columns
            if sweeps == 1:
                return True
        return not self._binary and sweeps < _MAX_SWEEPS


@kernel
def _coordinate_descent(
    columns: Floats,
    weights: Floats,
    residual: Floats,
    coef: Floats,
    n_free: int,
    alpha: float,
    precision: float,
) -> int:
    """Sweep a weighted least-squares lasso until no gradient moves by ``precision``."""
    n_columns, n_people = columns.shape
    curvature = np.empty(n_columns)
    for index in range(n_columns):
        column = columns[index]
        total = np.float32(0)
        for person in range(n_people):
            total += weights[person] * column[person] * column[person]
        curvature[index] = total / n_people
    for sweep in range(1, _MAX_SWEEPS + 1):
        largest = 0.0
        for index in range(n_columns):
            if curvature[index] < 1e-8:
                continue
            column = columns[index]
            total = np.float32(0)
            for person in range(n_people):
                total += column[person] * residual[person]
            pull = total / n_people + curvature[index] * coef[index]
            size = max(abs(pull) - (alpha if index >= n_free else 0.0), 0.0) / curvature[index]
            value = np.float32(size if pull > 0 else -size)
            step = value - coef[index]
            if step != 0:
                coef[index] = value
                for person in range(n_people):
                    residual[person] -= step * weights[person] * column[person]
                largest = max(largest, abs(step) * curvature[index])
        if largest < precision:
            return sweep
    return _MAX_SWEEPS
