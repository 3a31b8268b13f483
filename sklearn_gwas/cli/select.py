"""``sklearn-gwas select``."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from sklearn_gwas.cli.options import (
    LD,
    SEED,
    Compute,
    GeneNames,
    Matching,
    Naming,
    Out,
    Reading,
    Reference,
)
from sklearn_gwas.cli.output import Outcome, Run
from sklearn_gwas.cli.traits import for_each_trait, require_files

if TYPE_CHECKING:
    from sklearn_gwas.data.panel import LDPanel
    from sklearn_gwas.presets import CITLasso


def select(
    sumstats: list[Path],
    /,
    *,
    ld: LD,
    out: Out,
    fdr: float = 0.1,
    level: Literal["variant", "group"] = "variant",
    n_knockoffs: int = 5,
    n_draws: int = 11,
    group_cutoff: float = 0.5,
    method: Literal["maxent", "sdp", "equi"] = "maxent",
    seed: int = SEED,
    reading: Reading = Reading(),
    reference: Reference = Reference(),
    matching: Matching = Matching(),
    naming: Naming = Naming(),
    compute: Compute = Compute(),
) -> None:
    """Select putative causal variants at a false discovery rate, with CIT-Lasso.

    Parameters
    ----------
    sumstats
        Summary statistics, one file a trait. Several traits get a subfolder each.
    fdr
        The target false discovery rate.
    level
        Select the leading variants within groups, or whole groups.
    n_knockoffs
        The copies of each variant.
    n_draws
        The draws of knockoffs that are aggregated.
    group_cutoff
        Groups merge while their mean absolute correlation is at least this.
    method
        How the copies are set apart from the originals.
    seed
        The seed of the knockoffs.
    """
    run = Run("select", locals())
    require_files(sumstats)
    from sklearn_gwas.presets import CITLasso

    model = CITLasso(
        fdr,
        level=level,
        decoys="all" if matching.as_published else "trailing",
        n_knockoffs=n_knockoffs,
        n_draws=n_draws,
        group_cutoff=group_cutoff,
        method=method,
        random_state=seed,
    )
    model.check_parameters()
    analyse = partial(_analyse, model, reading, matching, naming.read())
    with compute.backend():
        for_each_trait(run, analyse, reference.load(ld, compute.jobs))


def _analyse(
    template: CITLasso,
    reading: Reading,
    matching: Matching,
    names: GeneNames,
    path: Path,
    panel: LDPanel,
    jobs: int,
) -> Outcome:
    from sklearn.base import clone

    data = matching.match(reading.read(path), panel, jobs)
    names.check(data)
    return selection_outcome(clone(template).set_params(n_jobs=jobs).fit(data), path.name, names)


def selection_outcome(model: CITLasso, trait: str, names: GeneNames) -> Outcome:
    """The tables and the words for a fitted model."""
    from sklearn_gwas import metrics
    from sklearn_gwas.data.findings import VARIANT_COLUMNS

    data, selected = model.data_, model.select()
    variants = data.variants[[*VARIANT_COLUMNS, "z"]]
    variants = variants.assign(
        w=model.w_, qvalue=model.qvalues_, frequency=model.frequency_, group=model.groups_
    )
    hits, loci = metrics.marginal_sets(data)
    lines = [
        f"Marginal testing (p < 5e-8) finds {hits.sum():,} variants in {loci.max():,} loci.",
        *([selected.attrs["note"]] if selected.empty else _findings(selected, model.fdr)),
    ]
    tables = names.tables("selected.tsv", selected) | {"variants.tsv.gz": variants}
    return Outcome(lines, tables, [model], {trait: data})


def _findings(selected: Any, fdr: float) -> list[str]:
    new = selected.loc[~selected["marginal_locus"], "locus"].nunique()
    lines = [
        f"Selected {len(selected):,} variants at an FDR of {fdr:g}, in {selected['set'].max():,} "
        f"sets and {selected['locus'].max():,} loci; marginal testing misses {new:,} of these loci."
    ]
    if flagged := selected["beside_dropped"].notna().sum():
        lines.append(
            f"{flagged:,} of the variants lie beside a dropped variant of similar |z|, which may "
            "be the causal one: see the column beside_dropped."
        )
    return lines
