"""The command line: a thin layer over the estimators.

Commands import NumPy and the rest only when they run, so that ``--help`` is quick.
"""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from cyclopts import App, Parameter

from sklearn_gwas.cli.messages import EXPECTED_ERRORS, describe, show_warning

_COMMANDS = [
    "demo",
    "select",
    "finemap",
    "genes",
    "correlate",
    "meta",
    "check",
    "panel",
]


def make_app() -> App:
    """The program, with one command for each module in ``_COMMANDS``."""
    app = App(
        name="sklearn-gwas",
        help="From GWAS summary statistics to causal variants, genes and genetic correlations.",
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for place, name in enumerate(_COMMANDS):
        app.command(getattr(import_module(f"{__name__}.{name}"), name), sort_key=place)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return the exit status. Bad input ends with one message."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            warnings.filterwarnings("ignore", r"\d+ tasks ")  # joblib's, after Ctrl-C or an error
            make_app()(arguments)
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes what was finished.", file=sys.stderr)
        return 130
    except EXPECTED_ERRORS as error:
        print(f"Error: {describe(error)}", file=sys.stderr)
        return 1
    return 0


def program() -> int:
    """``main`` in a process of its own, whose settings it may therefore change."""
    # Blocks are small, so the cores go to blocks and traits rather than to BLAS.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The imports make millions of objects that live to the end. Scanning them takes a second.
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    return status
