"""From genetic covariances and their errors to correlations, intervals and tables."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import brentq
from sklearn.utils.validation import check_is_fitted

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.errors import DataWarning

NO_SIGNAL = "no detectable genetic signal"


class Pair(NamedTuple):
    """The genetic correlation of two traits."""

    correlation: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    se: float = np.nan
    p: float = np.nan


@dataclass(frozen=True)
class Inference:
    """Tests and intervals at one confidence level, from Student's t with ``freedom``."""

    confidence: float
    freedom: float

    @property
    def critical(self) -> float:
        return float(stats.t.isf((1 - self.confidence) / 2, self.freedom))

    def pair(self, covariance: Floats, variance: Callable[[Floats], float]) -> Pair:
        """The correlation in a 2 × 2 ``covariance``, with Fieller's interval.

        ``variance(w)`` is the sampling variance of wᵀ(c₁₁, c₁₂, c₂₂). The interval holds each ρ at
        which c₁₂ − ρ√(c₁₁c₂₂) could be 0, so it widens where a heritability is uncertain.
        """
        first, second = covariance.diagonal()
        scale = np.sqrt(first * second)
        estimate = float(np.clip(covariance[0, 1] / scale, -1, 1))

        def error(rho: float) -> float:
            gradient = np.array([-rho / 2 / first, 1 / scale, -rho / 2 / second])
            return float(np.sqrt(max(variance(gradient), 1e-18)))

        critical = self.critical

        def excess(rho: float) -> float:
            return abs(rho - estimate) - critical * error(rho)

        lower, upper = (
            end if excess(end) <= 0 else brentq(excess, estimate, end) for end in (-1.0, 1.0)
        )
        p = 2 * stats.t.sf(abs(estimate) / error(0), self.freedom)
        return Pair(estimate, lower, upper, error(estimate), p)


class CorrelationMixin:
    """The results that both estimators of genetic correlation share."""

    covariance_: Floats
    heritability_: Floats
    heritability_se_: Floats

    def select(self) -> pd.DataFrame:
        """The pairs of traits whose interval excludes 0.

        Returns
        -------
        DataFrame
            Rows of ``pairs_``. The intervals are not adjusted for the number of pairs.
        """
        check_is_fitted(self, "pairs_")
        pairs = self.pairs_
        return pairs[(pairs["lower"] > 0) | (pairs["upper"] < 0)].reset_index(drop=True)

    def _set_results(
        self,
        names: Sequence[Any],
        reasons: Sequence[str],
        estimate: Callable[[int, int], Pair | str],
        **trait_columns: Any,
    ) -> None:
        """Fill the matrices and tables. A trait with a reason has no correlations.

        ``estimate(a, b)`` gives the correlation of two other traits, or why they have none.
        """
        notes = [f"{name}: {why}" if why else "" for name, why in zip(names, reasons, strict=True)]
        values = np.full((len(names), len(names), len(Pair._fields)), np.nan)
        rows = []
        for a, b in combinations_with_replacement(range(len(names)), 2):
            note = "; ".join(filter(None, [notes[a], notes[b]]))
            pair = note or (Pair(1, 1, 1, 0) if a == b else estimate(a, b))
            if isinstance(pair, Pair):
                values[a, b] = values[b, a] = pair
            elif not note:
                notes.append(note := f"{names[a]} and {names[b]}: {pair}")
            if a != b:
                rows.append([names[a], names[b], *values[a, b], self.covariance_[a, b], note])
        if rows and any(notes):
            message = f"Some genetic correlations are NaN. {'; '.join(filter(None, notes))}."
            warnings.warn(message, DataWarning, stacklevel=4)
        self.correlation_, self.interval_ = values[..., 0], values[..., 1:3]
        self.correlation_se_, self.pvalues_ = values[..., 3], values[..., 4]
        heritability = {"heritability": self.heritability_, "se": self.heritability_se_}
        self.traits_ = pd.DataFrame(
            {"trait": names, **heritability, **trait_columns, "note": reasons}
        )
        numbers = dict.fromkeys([*Pair._fields, "covariance"], float)
        columns = ["trait_1", "trait_2", *numbers, "note"]
        self.pairs_ = pd.DataFrame(rows, columns=columns).astype(numbers)


def correlations(covariances: Floats) -> Floats:
    """Scale (..., k, k) covariances into [−1, 1]; NaN where a variance is not positive."""
    variances = np.diagonal(covariances, axis1=-2, axis2=-1)
    sd = np.sqrt(np.where(variances > 0, variances, np.nan))
    return np.clip(covariances / sd[..., None] / sd[..., None, :], -1, 1)
