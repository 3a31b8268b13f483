"""``sklearn-gwas panel``."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from sklearn_gwas.cli.messages import describe
from sklearn_gwas.cli.options import Compute, Reference
from sklearn_gwas.cli.output import Outcome, Run
from sklearn_gwas.core.errors import DataWarning, InputError

if TYPE_CHECKING:
    from sklearn_gwas.data.panel import LDPanel


def panel(
    ld: list[Path],
    /,
    *,
    out: Annotated[Path, Parameter(name=["--out", "-o"], help="The folder for the panel.")],
    band: float = 0,
    overwrite: bool = False,
    ld_only: bool = False,
    n_knockoffs: int = 5,
    group_cutoff: float = 0.5,
    method: Literal["maxent", "sdp", "equi"] = "maxent",
    as_published: bool = False,
    reference: Reference = Reference(),
    compute: Compute = Compute(),
) -> None:
    """Save an LD panel with its knockoff matrices, to reuse for every trait.

    A run that was stopped resumes when you give the same command again.

    Parameters
    ----------
    ld
        Genotypes or LD matrices; or a saved panel, to add knockoff matrices to it.
    band
        Also keep the LD of all variants up to this many base pairs apart, such as 3000000, for
        gene tests and fine-mapping across blocks.
    overwrite
        Replace another panel in the folder.
    ld_only
        Leave out the knockoff matrices, which only the knockoff methods need.
    n_knockoffs
        As in select.
    group_cutoff
        As in select.
    method
        As in select.
    as_published
        Save the knockoff matrices that select --as-published needs.
    """
    run = Run("panel", locals())
    from sklearn_gwas.core.checks import check_number
    from sklearn_gwas.data.populations import describe as describe_pool
    from sklearn_gwas.knockoffs.construction import Recipe, save_constructions

    check_number(band, "band", ends="[)")
    recipe = Recipe.checked(n_knockoffs, group_cutoff, method, True)
    with compute.backend():
        saved = reference.load(ld, compute.jobs)
        if saved.populations is not None and not saved.populations.meant:
            advice = "For a study of one ancestry, choose its people with --population or --keep."
            warnings.warn(f"{describe_pool(saved.populations)} {advice}", DataWarning, 1)
        if band or saved.path != out.resolve():
            saved = saved.save(out, band=band, overwrite=overwrite, n_jobs=compute.jobs)
        try:
            if not ld_only:
                save_constructions(
                    saved, n_jobs=compute.jobs, as_published=as_published, **vars(recipe)
                )
        except OSError as error:
            raise InputError(
                f"The LD is saved, but not all knockoff matrices ({describe(error).rstrip('.')}). "
                "Make room and run the same command again: it resumes."
            ) from error
    size = sum(file.stat().st_size for file in out.rglob("*.*") if not file.name.startswith("."))
    run.write_report(_outcome(saved), out)
    print(
        f"Saved {len(saved.variants):,} variants in {len(saved.blocks):,} blocks "
        f"({size / 1e6:,.0f} MB). Use the panel with --ld {out}"
    )


def _outcome(saved: LDPanel) -> Outcome:
    from sklearn_gwas.data.populations import describe as describe_pool

    blocks, genomes = saved.blocks, saved.n_samples
    lines = [
        f"The panel has {len(saved.variants):,} variants in {len(blocks):,} blocks, with "
        f"{blocks['n_variants'].median():,.0f} in the median block.",
        "Its LD is taken as exact." if genomes is None else f"Its LD is from {genomes:,} genomes.",
        *([] if saved.populations is None else [describe_pool(saved.populations)]),
    ]
    chromosomes = blocks.groupby("chrom", sort=False)["n_variants"].agg(
        n_variants="sum", n_blocks="size", largest_block="max"
    )
    return Outcome(lines, {"Chromosomes": chromosomes.reset_index()})
