"""What the steps of a gene pipeline share as estimators."""

from typing import Any

from sklearn.base import BaseEstimator, TransformerMixin


class GeneStep(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer whose input is no array."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags
