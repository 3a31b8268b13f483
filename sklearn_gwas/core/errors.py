"""The conditions that a user can act on."""

from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """A file, array or parameter cannot be used. The message names the cause and a remedy."""


class LDMismatchError(InputError):
    """The z-scores and the LD disagree by more than any correction can absorb."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


class DataWarning(UserWarning):
    """The analysis goes on, but the data were changed or are doubtful in a way that matters."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {module.partition('.')[0]}. In your checkout of sklearn_gwas, "
            f'run: pip install ".[{extra}]"'
        ) from error
