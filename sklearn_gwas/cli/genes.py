"""``sklearn-gwas genes``."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from sklearn_gwas.cli.options import LD, Compute, Matching, Out, Reading, Reference
from sklearn_gwas.cli.output import Outcome, Run
from sklearn_gwas.cli.traits import for_each_trait, require_files
from sklearn_gwas.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from sklearn.pipeline import Pipeline

    from sklearn_gwas.data.panel import LDPanel
    from sklearn_gwas.genes.conditioning import Conditioning
    from sklearn_gwas.io.annotations import AnnotationFiles

TestName = Literal["burden", "skat", "skat_o", "pca", "flm", "acat_v", "acat_o"]
_STEPS = {"taucor": "TauCOR", "finemap": "FineMapCOR", "cojo": "COJO", "pruning": "PolygenePruning"}


def genes(
    sumstats: list[Path],
    /,
    *,
    ld: LD,
    gene_file: Annotated[Path, Parameter(name="--genes")],
    out: Out,
    gene_format: Literal["auto", "gtf", "gff3", "bed", "magma", "refflat"] = "auto",
    gene_type: str | None = None,
    test: tuple[TestName, ...] = ("skat_o",),
    alpha: float = 2.5e-6,
    conditioning: Literal["taucor", "finemap", "cojo", "pruning", "none"] = "taucor",
    flank: int = 1_500_000,
    padding: int = 0,
    annotations: tuple[Path, ...] = (),
    variant_set: tuple[str, ...] = (),
    p_threshold: float | None = None,
    max_variants: int | None = None,
    collinearity: float | None = None,
    r2: Annotated[float | None, Parameter(name="--r2")] = None,
    n_effects: int | None = None,
    gene_prior: float | None = None,
    reading: Reading = Reading(),
    reference: Reference = Reference(),
    matching: Matching = Matching(),
    compute: Compute = Compute(),
) -> None:
    """Test every gene, before and after conditioning on the variants around it.

    Parameters
    ----------
    sumstats
        Summary statistics, one file a trait. Several traits get a subfolder each.
    gene_file
        The genes, on the genome build of the LD reference: GTF, GFF3, BED, MAGMA or refFlat.
    gene_format
        The gene file's format; by default its content decides.
    gene_type
        Keep one biotype of a GTF or GFF3 file, such as protein_coding.
    test
        The gene test; acat_o combines the other six. Can be repeated, to combine some.
    alpha
        The p-value that a gene must reach.
    conditioning
        Allow for the flanks by their polygenic background (taucor), by that and their fine-mapped
        effects (finemap), by stepwise selection (cojo), or by dropping variants (pruning).
    flank
        The base pairs on each side of a gene to condition on.
    padding
        The base pairs on each side that count as part of the gene.
    annotations
        A table, BED file or LDSC .annot file that defines sets of variants. Can be repeated.
    variant_set
        An annotation whose variants are tested apart [default: each one]. Can be repeated.
    p_threshold
        For cojo and pruning, the p-value that a flanking variant must reach [default: 1e-4].
    max_variants
        For cojo, the most variants to condition on [default: 10].
    collinearity
        For cojo, the largest R² of a variant on the selected ones [default: 0.9].
    r2
        For pruning, the r² above which a variant is dropped [default: 0.5].
    n_effects
        For finemap, the most effects in a gene and its flanks [default: 10].
    gene_prior
        For finemap, the prior probability that an effect is in the gene [default: 0.8].
    """
    run = Run("genes", locals())
    require_files(sumstats)
    if variant_set and not annotations:
        raise InputError("--variant-set names a column of --annotations. Give that file too.")
    from sklearn.pipeline import Pipeline

    import sklearn_gwas as sg

    step = _step(
        conditioning,
        p_threshold=p_threshold,
        max_variants=max_variants,
        collinearity=collinearity,
        r2=r2,
        n_effects=n_effects,
        gene_prior=gene_prior,
    )
    table = sg.read_genes(gene_file, format=gene_format, gene_type=gene_type)
    regions = sg.GeneRegions(table, flank, padding=padding, variant_sets=variant_set or None)
    tester = sg.GeneTest(test, alpha)
    for part in filter(None, [regions, step, tester]):
        part.check_parameters()
    pipe = Pipeline([("regions", regions), ("step", step), ("test", tester)])
    files = sg.read_annotations(annotations) if annotations else None
    analyse = partial(_analyse, pipe, files, reading, matching)
    with compute.backend():
        for_each_trait(run, analyse, reference.load(ld, compute.jobs))


def _step(choice: str, **options: Any) -> Conditioning | None:
    from sklearn_gwas.genes import conditioning

    step = getattr(conditioning, _STEPS[choice])() if choice in _STEPS else None
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if not hasattr(step, name):
            flag = name.replace("_", "-")
            raise InputError(f"--{flag} does not apply with --conditioning {choice}.")
    return step and step.set_params(**given)


def _analyse(
    template: Pipeline,
    annotations: AnnotationFiles | None,
    reading: Reading,
    matching: Matching,
    path: Path,
    panel: LDPanel,
    jobs: int,
) -> Outcome:
    from sklearn.base import clone

    data = matching.match(reading.read(path), panel, jobs, annotations=annotations)
    regions, step, tester = clone(template).named_steps.values()
    if data.annotations is not None and regions.variant_sets is None:
        regions.set_params(variant_sets=list(data.annotations))
    surroundings = regions.fit_transform(data)
    table = tester.set_params(n_jobs=jobs).fit_transform(surroundings)
    models, more = [regions, tester], {}
    if step is not None:
        conditioned = step.set_params(n_jobs=jobs).fit_transform(surroundings)
        before, tester = table, clone(tester)
        table = tester.fit_transform(conditioned)
        for name in "pvalue", "neg_log10_p":
            table.insert(table.columns.get_loc("pvalue"), f"{name}_before", before[name])
        models = [regions, step, tester]
        for name in "conditioned_on", "pruned":
            if hasattr(step, f"{name}_"):
                more[f"{name}.tsv"] = getattr(step, f"{name}_")
    selected = table[tester.get_support()].sort_values(
        "neg_log10_p", ascending=False, kind="stable"
    )
    tables = {"selected.tsv": selected, "genes.tsv": table} | more
    return Outcome(_findings(table, tester.alpha, step), tables, models, {path.name: data})


def _findings(table: pd.DataFrame, alpha: float, step: Conditioning | None) -> list[str]:
    tested = table["pvalue"].notna()
    found = f"{(table['pvalue'] <= alpha).sum():,}"
    if step is not None:
        before = (table["pvalue_before"] <= alpha).sum()
        found = f"{before:,} before conditioning, and {found} after {type(step).__name__}"
    lines = [f"Tested {tested.sum():,} of {len(table):,} genes. With p ≤ {alpha:g}: {found}."]
    if len(reasons := table.loc[~tested, "reason"].value_counts()):
        counts = "; ".join(f"{reason} ({count:,})" for reason, count in reasons.items())
        lines.append(f"Not tested: {counts}.")
    if step is not None and (cut := table["ld_cut"].sum()):
        lines.append(
            f"Some of the flanks' LD is missing for {cut:,} genes: see the column ld_cut. "
            "Genotypes, or a panel saved with a band, have all of it."
        )
    return lines
