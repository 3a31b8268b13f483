"""What the estimators share as steps of a pipeline."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from sklearn_gwas.core.errors import InputError


class SummaryEstimator(BaseEstimator):
    """An estimator whose ``X`` is one of this library's data objects, not an array."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags


def expect[Expected](X: Any, kind: type[Expected], step: object, remedy: str) -> Expected:
    """Return ``X`` if it is what ``step`` takes; otherwise say which step is missing."""
    if not isinstance(X, kind):
        raise InputError(f"{type(step).__name__} was given {type(X).__name__}. {remedy}")
    return X
