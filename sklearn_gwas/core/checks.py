"""Parameter checks, with messages that name the parameter and what it may be."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, Literal

from sklearn_gwas.core.errors import InputError


def check_choice(value: Any, name: str, choices: Collection[Any]) -> None:
    """Refuse a value that is not one of ``choices``."""
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_count(value: Any, name: str, low: int = 1, high: float = math.inf) -> int:
    """Return a whole number from ``low`` to ``high``, or refuse it."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise InputError(f"{name} must be a whole number {span}; got {value!r}.")
    return int(value)


def check_number(
    value: Any,
    name: str,
    low: float = 0,
    high: float = math.inf,
    ends: Literal["()", "[)", "(]", "[]"] = "()",
) -> float:
    """Return a number in the interval from ``low`` to ``high``, or refuse it."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        above = number >= low if ends[0] == "[" else number > low
        below = number <= high if ends[1] == "]" else number < high
        if above and below:
            return number
    raise InputError(
        f"{name} must be a number in {ends[0]}{low:g}, {high:g}{ends[1]}; got {value!r}."
    )
