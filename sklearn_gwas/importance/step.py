"""The middle step of a knockoff pipeline, whatever its model."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from sklearn_gwas.core.arrays import Indices
from sklearn_gwas.core.steps import SummaryEstimator, expect
from sklearn_gwas.data.summary import SummaryData
from sklearn_gwas.knockoffs.importances import Entries, Importances
from sklearn_gwas.knockoffs.knockoff_data import KnockoffData


class BlockResult(NamedTuple):
    """What a worker sends back: the panel's block, its groups, and the importances."""

    block: int
    groups: Indices
    entries: Entries


class ImportanceStep(TransformerMixin, SummaryEstimator):
    """Holds the fitted ``importances_`` and passes them on."""

    importances_: Importances

    def transform(self, X: KnockoffData | SummaryData) -> Importances:
        """The fitted importances, together with ``X``. Nothing is learnt from it."""
        check_is_fitted(self, "importances_")
        data = X if isinstance(X, SummaryData) else self._knockoffs(X).data
        return replace(self.importances_, data=data)

    def _knockoffs(self, X: Any) -> KnockoffData:
        return expect(X, KnockoffData, self, "Put a GhostKnockoffSampler right before it.")


def collect(knockoffs: KnockoffData, results: Iterable[BlockResult]) -> Importances:
    """The importances of the whole genome."""
    blocks, groups, entries = zip(*results, strict=True)
    numbered = knockoffs.number_groups(zip(blocks, groups, strict=True))
    data = knockoffs.data
    return Importances(
        Entries.join(entries), numbered, knockoffs.n_draws, knockoffs.seed, data, data
    )
