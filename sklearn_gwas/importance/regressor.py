"""Any scikit-learn regressor as the importance model."""

from typing import Any

import numpy as np
from scipy.fft import dct
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.checks import check_number
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.core.linalg import rearranged
from sklearn_gwas.importance.base import BaseImportance, KnockoffBlock, across_copies


class RegressorImportance(BaseImportance):
    """Fit a regressor to rows that have the block's covariance and z.

    The rows are no people: they are a square root of the covariance A, with XᵀX/rows = A + ridge·I
    and Xᵀy/rows = z/√n. A least-squares model gives what it would on the standardised study, so a
    lasso's ``alpha`` is about 3/√n. Other models are valid, but may be weak.

    Parameters
    ----------
    regressor : estimator
        With ``coef_`` or ``feature_importances_`` after ``fit``; it may end a pipeline or be
        searched. A ``random_state`` that is None follows the sampler's seed.
    min_z : float
        Only variants with a copy whose absolute z reaches this are fitted. 0 fits all, slowly.
    ridge : float
        Added to the diagonal of A.
    n_jobs : int, optional
        Cores to use; by default the sampler's.

    Attributes
    ----------
    importances_ : Importances
    """

    def __init__(
        self, regressor: Any, *, min_z: float = 2.5, ridge: float = 0.01, n_jobs: int | None = None
    ) -> None:
        self.regressor = regressor
        self.min_z = min_z
        self.ridge = ridge
        self.n_jobs = n_jobs

    def importance(self, block: KnockoffBlock) -> Floats:
        """The absolute ``coef_``, or the ``feature_importances_`` times the variance explained."""
        values = np.zeros(block.z.shape)
        kept = np.flatnonzero(np.abs(block.z).max(axis=0) >= self.min_z)
        if len(kept):
            z = block.z[:, kept]
            matrices = rearranged(block.ld, kept), rearranged(block.d, kept)
            X, y = pseudo_rows(z / np.sqrt(block.n), *matrices, self.ridge, block.rng)
            fitted = _seeded(self.regressor, block.rng).fit(X, y)
            values[:, kept] = _weights(fitted, X).reshape(z.shape)
        return values

    def _check_parameters(self) -> None:
        check_number(self.min_z, "min_z", ends="[)")
        check_number(self.ridge, "ridge")
        regressor = self.regressor
        if isinstance(regressor, type) or not hasattr(regressor, "fit") or is_classifier(regressor):
            raise InputError(
                f"regressor must be a scikit-learn regressor, such as Lasso(0.01); got "
                f"{regressor!r}. A function goes in FunctionImportance."
            )


def pseudo_rows(
    r: Floats, ld: Floats, d: Floats, ridge: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Centred X and y with XᵀX/rows = A + ridge·I and Xᵀy/rows = ``r``, of shape (copies, p).

    A acts as D on differences between copies and as another p × p matrix on their mean, so its
    symmetric root takes two small decompositions.
    """
    n_copies, mean = len(r), r.mean(axis=0)
    apart, apart_inverse = _roots(d, ridge)
    together, together_inverse = _roots(n_copies * ld - (n_copies - 1) * d, ridge)
    between = (together - apart) / n_copies
    X = across_copies(between + apart, between, n_copies)
    y = ((r - mean) @ apart_inverse + mean @ together_inverse).ravel()
    # In the root an effect shows in a few rows only. Trees need it spread over all, as in people.
    signs = rng.choice([-1, 1], r.size) * np.sqrt(r.size)
    X, y = dct(X * signs[:, None], axis=0, norm="ortho"), dct(y * signs, norm="ortho")
    return np.concatenate([X, -X]), np.concatenate([y, -y])


def _roots(matrix: Floats, ridge: float) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(matrix)
    roots = np.sqrt(values.clip(0) + ridge)
    return vectors * roots @ vectors.T, vectors / roots @ vectors.T


def _seeded(regressor: Any, rng: np.random.Generator) -> Any:
    model = clone(regressor)
    seeds = {
        name: int(rng.integers(2**31))
        for name, value in model.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    }
    return model.set_params(**seeds)


def _weights(fitted: Any, X: Floats) -> Floats:
    last = _last_step(fitted)
    if hasattr(last, "coef_"):
        weights = np.abs(last.coef_)
    elif hasattr(last, "feature_importances_"):
        # They sum to 1 in every block, and the filter compares blocks with one another.
        weights = np.asarray(last.feature_importances_) * np.var(fitted.predict(X))
    else:
        raise InputError(f"{last!r} has neither coef_ nor feature_importances_.")
    if weights.size != X.shape[1]:
        raise InputError(f"{last!r} weighs {weights.size:,} features, not all {X.shape[1]:,}.")
    return weights


def _last_step(fitted: Any) -> Any:
    if isinstance(fitted, Pipeline):
        return _last_step(fitted[-1])
    return _last_step(fitted.best_estimator_) if hasattr(fitted, "best_estimator_") else fitted
