"""Find what a figure needs in the model that it was given."""

from typing import Any

from sklearn.pipeline import Pipeline

from sklearn_gwas.core.errors import InputError


def last_step(model: Any, attributes: list[str], wanted: str) -> Any:
    """The estimator that ends a pipeline or won a search, if it has one of the ``attributes``."""
    step = getattr(model, "best_estimator_", model)
    step = step[-1] if isinstance(step, Pipeline) else step
    if not any(hasattr(step, name) for name in attributes):
        raise InputError(
            f"This plot takes a fitted {wanted}; got {type(step).__name__}, "
            f"which has no {' or '.join(attributes)}."
        )
    return step
