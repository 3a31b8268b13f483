"""What the steps of a gene pipeline share as estimators."""

from sklearn.base import TransformerMixin

from sklearn_gwas.core.steps import SummaryEstimator


class GeneStep(TransformerMixin, SummaryEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer whose input is no array."""
