"""``sklearn-gwas check``."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from sklearn_gwas.cli.options import LD, Compute, Matching, Reading, Reference
from sklearn_gwas.cli.output import Outcome, Run
from sklearn_gwas.cli.traits import for_each_trait, require_files

if TYPE_CHECKING:
    from sklearn_gwas.data.panel import LDPanel


def check(
    sumstats: list[Path],
    /,
    *,
    ld: LD,
    out: Annotated[Path | None, Parameter(name=["--out", "-o"])] = None,
    reading: Reading = Reading(),
    reference: Reference = Reference(),
    matching: Matching = Matching(),
    compute: Compute = Compute(),
) -> None:
    """Say whether summary statistics fit an LD reference, and what was dropped or mended.

    Parameters
    ----------
    sumstats
        Summary statistics, one file a trait.
    out
        A folder for the tables and the report; without it the verdict is only printed.
    """
    run = Run("check", locals())
    require_files(sumstats)
    with compute.backend():
        for_each_trait(run, partial(_analyse, reading, matching), reference.load(ld, compute.jobs))


def _analyse(
    reading: Reading, matching: Matching, path: Path, panel: LDPanel, jobs: int
) -> Outcome:
    data = matching.match(reading.read(path), panel, jobs)
    variants = data.variants.drop(columns="panel_index").assign(
        expected_z=data.expected_z, phi=data.phi, usable=data.usable
    )
    return Outcome([], {"variants.tsv.gz": variants}, [], {path.name: data})
