"""``sklearn-gwas finemap``."""

import math
import tempfile
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from sklearn_gwas.cli.options import (
    LD,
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
from sklearn_gwas.core.errors import DataWarning, InputError

if TYPE_CHECKING:
    import pandas as pd

    from sklearn_gwas.data.panel import LDPanel
    from sklearn_gwas.data.summary import SummaryData
    from sklearn_gwas.finemap.base import FineMapper
    from sklearn_gwas.io.annotations import AnnotationFiles

_MEMBERS = "credible_sets.tsv"


def finemap(
    sumstats: list[Path],
    /,
    *,
    ld: LD,
    out: Out,
    model: Literal["sparsepro", "susie"] = "sparsepro",
    region: str | None = None,
    by: str | None = None,
    aligned: bool = False,
    annotations: tuple[Path, ...] = (),
    annotation_threshold: float | None = None,
    per_allele: bool = False,
    n_effects: int | None = None,
    coverage: float = 0.95,
    min_purity: float = 0.5,
    window: int = 3_000_000,
    step: int = 1_000_000,
    reading: Reading = Reading(),
    reference: Reference = Reference(),
    matching: Matching = Matching(),
    naming: Naming = Naming(),
    compute: Compute = Compute(),
) -> None:
    """Find credible sets and each variant's probability of being causal, with SparsePro or SuSiE.

    Parameters
    ----------
    sumstats
        Summary statistics, one file a trait. Several traits get a subfolder each.
    model
        The fine-mapping model.
    region
        Fit only this locus, such as 22:30000000-31000000. Up to 10 Mb is one window.
    by
        The column that names the genes of an eQTL table. Each is fitted as a locus of its own.
    aligned
        --ld is a bare matrix in the order of the summary statistics, for their effect alleles.
    annotations
        A table, BED file or LDSC .annot file, or a quoted pattern with *. Can be repeated.
    annotation_threshold
        The p-value below which an annotation may enter the prior [default: 1e-6].
    per_allele
        Give effects the same prior for each allele, not for each standard deviation.
    n_effects
        The most effects in a window; by default automatic for SparsePro and 10 for SuSiE.
    coverage
        The probability that a credible set must hold.
    min_purity
        The smallest absolute correlation allowed within a set.
    window
        The base pairs that are fitted together.
    step
        The base pairs at a window's centre whose results are kept.
    """
    run = Run("finemap", locals())
    require_files(sumstats)
    _refuse_together("--by", by, region=region, aligned=aligned, annotations=annotations)
    import sklearn_gwas as sg

    estimator = sg.SuSiE() if model == "susie" else sg.SparsePro(standardize=not per_allele)
    _refuse_together(
        "--model susie",
        model == "susie",
        annotations=annotations,
        annotation_threshold=annotation_threshold,
        per_allele=per_allele,
    )
    given = {"n_effects": n_effects, "annotation_threshold": annotation_threshold}
    estimator.set_params(coverage=coverage, min_purity=min_purity, window=window, step=step)
    estimator.set_params(**{name: value for name, value in given.items() if value is not None})
    estimator.check_parameters()
    files = sg.read_annotations(annotations) if annotations else None
    analysis = _Analysis(estimator, reading, matching, naming.read(), files, region, by)
    with compute.backend():
        if aligned:
            run.finish(analysis.aligned(sumstats, ld, reference))
        else:
            for_each_trait(run, analysis, reference.load(ld, compute.jobs))


def _refuse_together(flag: str, given: Any, **others: Any) -> None:
    for name, value in others.items():
        if given and value:
            raise InputError(f"--{name.replace('_', '-')} does not apply with {flag}.")


@dataclass(frozen=True)
class _Analysis:
    template: FineMapper
    reading: Reading
    matching: Matching
    names: GeneNames
    annotations: AnnotationFiles | None
    region: str | None
    by: str | None

    def __call__(self, path: Path, panel: LDPanel, jobs: int) -> Outcome:
        if self.by is not None:
            return self._each_gene(path, self.by, panel, jobs)
        table = self.reading.read(path)
        data = self.matching.match(table, panel, jobs, annotations=self.annotations)
        return self._outcome(data, path.name, jobs)

    def aligned(self, sumstats: list[Path], ld: list[Path], reference: Reference) -> Outcome:
        """A z file and its matrix, which need no matching."""
        from sklearn_gwas.finemap.locus_files import aligned_locus, read_bare_z
        from sklearn_gwas.io.sumstats.sample_size import given_size

        if len(sumstats) > 1 or len(ld) > 1:
            raise InputError("--aligned takes one z file and one matrix.")
        given, defaults = (
            vars(reference) | vars(self.matching),
            vars(Reference()) | vars(Matching()),
        )
        idle = {name: value != defaults[name] for name, value in given.items()}
        for name in ("n_samples", "in_sample", "alleles_as_listed", "exclude", "as_published"):
            del idle[name]
        _refuse_together("--aligned", True, **idle)
        size = None if reference.in_sample else reference.n_samples
        if not (size or reference.in_sample or self.matching.as_published):
            raise InputError(
                "Give the number of genomes behind the LD (--n-samples), or say that they are the "
                "study's own people (--in-sample). The coverage of the sets depends on it."
            )
        reading = self.reading
        bare = read_bare_z(sumstats[0], given_size(reading.n, reading.n_cases, reading.n_controls))
        data = aligned_locus(
            reading.read(sumstats[0]) if bare is None else bare,
            ld[0],
            n_reference=math.inf if self.matching.as_published else size,
            annotations=self.annotations,
            exclude=self.matching.exclude,
        )
        return self._outcome(data, sumstats[0].name, 1)

    def _outcome(self, data: SummaryData, trait: str, jobs: int) -> Outcome:
        from sklearn.base import clone

        self.names.check(data)
        data = data if self.region is None else data.region(self.region)
        model = clone(self.template).set_params(n_jobs=jobs).fit(data)
        tables = self.names.tables(_MEMBERS, model.select()) | _tables(model, data)
        return Outcome(_findings(tables), tables, [model], {trait: data})

    def _each_gene(self, path: Path, by: str, panel: LDPanel, jobs: int) -> Outcome:
        import pandas as pd
        from sklearn.exceptions import ConvergenceWarning

        from sklearn_gwas.core.runner import run_blocks
        from sklearn_gwas.io.splitting import split_table

        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            for kind in (DataWarning, ConvergenceWarning):  # traits.tsv has them, gene by gene
                warnings.simplefilter("ignore", kind)
            files = split_table(path, by, Path(folder))
            tasks = [(file, path, panel) for file in files.values()]
            done = list(run_blocks(self._one_gene, tasks, n_jobs=jobs, description=by))
        traits = pd.DataFrame([status for status, _ in done]).convert_dtypes()
        traits.insert(0, "trait", list(files))
        fitted = {gene: tables for gene, (_, tables) in zip(files, done, strict=True) if tables}
        if not fitted:
            first = traits.iloc[0]
            raise InputError(f"No {by} can be fitted. For {first['trait']}: {first['note']}")
        tables = {
            name: pd.concat({k: v[name] for k, v in fitted.items()}, names=["trait"]).reset_index(0)
            for name in next(iter(fitted.values()))
        }
        return Outcome(_gene_findings(traits, by), tables | {"traits.tsv": traits})

    def _one_gene(
        self, task: tuple[Path, Path, LDPanel]
    ) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
        """A row for traits.tsv and the gene's tables. A gene that fails costs no other."""
        file, source, panel = task
        status = dict.fromkeys(["n_rows", "n_variants", "n_sets", "note", "warnings"])
        try:
            sumstats = self.reading.read(file)
            data = self.matching.match(sumstats, panel, 1)
            chromosomes = data.variants["chrom"].unique()
            region = str(chromosomes[0]) if len(chromosomes) == 1 else None
            outcome = replace(self, region=region)._outcome(data, source.name, 1)
        except InputError as error:
            return status | {"note": str(error).replace(str(file), str(source))}, {}
        tables, windows = outcome.tables, outcome.tables["windows.tsv"]
        unsettled = [] if windows["converged"].all() else ["The fit did not converge."]
        return {
            "n_rows": sumstats.attrs["n_rows"],
            "n_variants": len(data.z),
            "n_sets": len(tables["sets.tsv"]),
            "note": _why_none(windows) if tables["sets.tsv"].empty else None,
            "warnings": " ".join([*data.report.warnings, *unsettled]) or None,
        }, tables | {"dropped.tsv.gz": data.report.dropped, "changed.tsv": data.report.changed}


def _tables(model: FineMapper, data: SummaryData) -> dict[str, pd.DataFrame]:
    from sklearn_gwas.data.findings import VARIANT_COLUMNS

    variants = data.variants[[*VARIANT_COLUMNS, "z"]]
    variants = variants.assign(pip=model.pip_, coef=model.coef_, beta=model.beta_)
    tables = {
        "sets.tsv": model.sets_,
        "variants.tsv.gz": variants,
        "windows.tsv": model.windows_,
        "bayes_factors.tsv.gz": model.bayes_factors(),
    }
    if data.annotations is not None:
        tables["variants.tsv.gz"] = variants.assign(plain_pip=model.plain_pip_)
        tables["enrichment.tsv"] = model.enrichment_
    return tables


def _why_none(windows: pd.DataFrame) -> str:
    return str(windows["note"].iloc[windows["max_abs_z"].fillna(0).argmax()])


def _findings(tables: dict[str, pd.DataFrame]) -> list[str]:
    sets, windows = tables["sets.tsv"], tables["windows.tsv"]
    if sets.empty:
        lines = [f"There is no credible set. Where |z| is largest: {_why_none(windows)}"]
    else:
        likely = (tables["variants.tsv.gz"]["pip"] > 0.5).sum()
        lines = [
            f"Credible sets: {len(sets):,}, with a median size of {sets['size'].median():g}. "
            f"Variants with a PIP above 0.5: {likely:,}."
        ]
    if flagged := tables[_MEMBERS].dropna(subset="beside_dropped")["set"].nunique():
        lines.append(
            f"In {flagged:,} of the sets, a dropped variant of similar |z| lies nearby and may be "
            "the causal one: see the column beside_dropped."
        )
    if cut := windows["truncated"].sum():
        lines.append(
            f"The panel lacks some of the LD in {cut:,} of {len(windows):,} windows: see the "
            "column truncated. Genotypes, or a panel saved with a band, have all of it."
        )
    if (table := tables.get("enrichment.tsv")) is not None:
        used = ", ".join(table.loc[table["selected"], "annotation"]) or "none"
        lines.append(f"Annotations tested: {len(table):,}. Significant, and in the prior: {used}.")
    return lines


def _gene_findings(traits: pd.DataFrame, by: str) -> list[str]:
    n_sets, failed = traits["n_sets"], traits[traits["n_sets"].isna()]
    lines = [
        f"Fitted {n_sets.count():,} of the {len(traits):,} values of {by}. Credible sets: "
        f"{n_sets.sum():,}, for {(n_sets > 0).sum():,} of them."
    ]
    if len(failed):
        first = failed.iloc[0]
        lines.append(f"traits.tsv says why the rest failed. For {first['trait']}: {first['note']}")
    if warned := traits["warnings"].count():
        lines.append(f"traits.tsv has warnings for {warned:,} of them.")
    return lines
