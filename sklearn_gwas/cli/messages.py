"""Errors and warnings as the command line words them."""

import sys
from concurrent.futures import BrokenExecutor
from typing import Any

from sklearn_gwas.core.errors import InputError, MissingExtraError

EXPECTED_ERRORS = (InputError, MissingExtraError, OSError, MemoryError, BrokenExecutor)


def describe(error: BaseException) -> str:
    """One message, with no traceback."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer jobs or smaller blocks."
    if isinstance(error, BrokenExecutor):
        return "A worker process was killed, perhaps for lack of memory. Use fewer jobs."
    return str(error)


def show_warning(message: Warning | str, *details: Any, **named: Any) -> None:
    """Print a warning without the line of code that raised it."""
    print(f"Warning: {message}", file=sys.stderr)
