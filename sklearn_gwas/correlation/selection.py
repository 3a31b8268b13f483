"""Choose a trait's variants from one part of the people: screening, tuning and selectors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.correlation.cohort import Cohort, adjust
from sklearn_gwas.correlation.kinship import Kinship
from sklearn_gwas.correlation.lasso import IndividualLasso

Fold = tuple[Indices, Indices]

_PATH = 0.8 ** np.arange(32)
_PATIENCE = 2


@dataclass(frozen=True)
class Selection:
    """How variants are chosen. Each method sees the traits of the people it is given alone."""

    cohort: Cohort
    selector: Any = None
    screening: str | None = None
    n_screened: int = 0
    kinship: Kinship | None = None

    def choose(
        self, trait: int, people: Indices, limit: int, alpha: float, rng: np.random.Generator
    ) -> Indices:
        """At most ``limit`` variants, from the lasso at ``alpha`` or from the selector."""
        people = self.cohort.having(trait, people)
        if limit < 1 or alpha == np.inf or not self._varies(trait, people):
            return np.empty(0, np.intp)
        if self.selector is None:
            lasso = self.lasso(trait, people).solve(alpha)
            variants, strength = lasso.variants, lasso.coef
        else:
            variants, strength = self._run_selector(trait, people, rng)
        return _strongest(variants, strength, limit)

    def lasso(self, trait: int, people: Indices) -> IndividualLasso:
        """The lasso on the variants that pass the screen."""
        return IndividualLasso(self.cohort, trait, people, self.screen(trait, people))

    def tune(self, trait: int, folds: list[Fold], limit: int) -> float:
        """The penalty with the least held-out loss; infinite if no variant predicts.

        The path ends once the loss has stopped falling, or at ``limit`` variants.
        """
        having = self.cohort.having
        fits = [
            (self.lasso(trait, having(trait, train)), having(trait, test))
            for train, test in folds
            if self._varies(trait, having(trait, train))
        ]
        best_alpha, waited = np.inf, 0
        best_loss = sum(lasso.loss(test) for lasso, test in fits)
        start = np.mean([lasso.alpha_max for lasso, _ in fits]) if fits else 0
        for alpha in 0.9 * start * _PATH if start > 1e-5 else ():
            loss = sum(lasso.solve(alpha).loss(test) for lasso, test in fits)
            size = np.mean([len(lasso.variants) for lasso, _ in fits])
            if size > limit and best_alpha < np.inf:
                break
            if loss < best_loss:
                best_alpha, best_loss, waited = float(alpha), loss, 0
            elif (waited := waited + 1) == _PATIENCE:
                break
        return best_alpha

    def screen(self, trait: int, people: Indices) -> Indices:
        """The variants that go on to the selector."""
        genotypes = self.cohort.genotypes
        variants = np.flatnonzero(genotypes.weight)
        if self.screening is None or len(variants) <= self.n_screened:
            return variants
        basis = self.cohort.basis(people)
        values = adjust(self.cohort.traits[trait, people], basis)
        if self.screening == "ridge":
            assert self.kinship is not None
            values = adjust(self.kinship.ridge_residual(people, values), basis)
        return _strongest(variants, genotypes.products(variants, people, values), self.n_screened)

    def _varies(self, trait: int, people: Indices) -> bool:
        return len(people) > 2 and bool(np.ptp(self.cohort.traits[trait, people]) > 0)

    def _run_selector(
        self, trait: int, people: Indices, rng: np.random.Generator
    ) -> tuple[Indices, Floats]:
        variants, basis = self.screen(trait, people), self.cohort.basis(people)
        columns = adjust(self.cohort.genotypes.take(variants, people), basis)
        varying = np.einsum("ij,ij->i", columns, columns) > 1e-6 * len(people)
        if not varying.any():
            return variants[:0], np.empty(0)
        variants, columns = variants[varying], columns[varying].astype(np.float64)
        values = self.cohort.traits[trait, people]
        residual = adjust(values, basis)
        model = clone(self.selector)
        unseeded = [
            name
            for name, value in model.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        model.set_params(**{name: int(rng.integers(2**31)) for name in unseeded})
        if _takes_classes(model):
            if not self.cohort.binary[trait]:
                raise InputError(
                    "The selector is a classifier, but a trait has more than two values. "
                    "Use a regressor, which serves binary traits too."
                )
            model.fit(columns.T, (values > 0).astype(int))
        else:
            model.fit(columns.T, residual)
        kept, strength = _support(model, len(variants))
        return variants[kept], columns[kept] @ residual if strength is None else strength


def _strongest(variants: Indices, strength: Floats, limit: int) -> Indices:
    return np.sort(variants[np.argsort(-np.abs(strength), kind="stable")[:limit]])


def _takes_classes(model: Any) -> bool:
    parts = [model, *model.get_params().values()]
    return any(
        is_classifier(part)
        if hasattr(part, "__sklearn_tags__")
        else getattr(part, "__name__", "").endswith("_classif")
        for part in parts
    )


def _support(model: Any, n_columns: int) -> tuple[Indices, Floats | None]:
    """The columns that a fitted model uses, with their coefficients if it has any."""
    model = getattr(model, "best_estimator_", model)
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    kept, selects = np.arange(n_columns), False
    for step in steps:
        if hasattr(step, "get_support") and len(step.get_support()) == len(kept):
            kept, selects = kept[step.get_support()], True
        elif np.size(getattr(step, "coef_", ())) == len(kept):
            coef = np.ravel(step.coef_)
            return kept[coef != 0], coef[coef != 0]
    if not selects:
        raise InputError(
            f"{type(model).__name__} has neither get_support() nor a coef_ for each variant. "
            "Wrap it in sklearn.feature_selection.SelectFromModel."
        )
    return kept, None
