"""The one place that sets numba's options."""

from collections.abc import Callable
from typing import Any, cast

import numba

# Sums may be reordered, which lets loops vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # neither the install nor the home folder can be written
        return cast(Function, numba.njit(**_OPTIONS)(function))
