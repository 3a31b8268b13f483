"""``sklearn-gwas correlate``."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from sklearn_gwas.cli.options import SEED, Compute, Matching, Out, Reading, Reference
from sklearn_gwas.cli.output import Outcome, Run
from sklearn_gwas.cli.traits import require_files, trait_names
from sklearn_gwas.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_MOST_PRINTED = 15
_ALSO_FOR_GENOTYPES = ("keep", "covariates", "min_maf")


@Parameter(name="*", group="With genotypes")
@dataclass(frozen=True, kw_only=True)
class Splitting:
    """How to analyse genotypes and phenotypes.

    Parameters
    ----------
    trait
        A column of the phenotypes to use; by default all. Can be repeated.
    missing
        A code for a missing value, beyond NA, as in --missing=-99 [default: -9]. Can be repeated.
    groups
        A table of IDs and families or lineages, each of which stays on one side of a split.
        By default the family IDs of the genotypes, if there are at least 20.
    no_families
        Do not group people by their family IDs.
    all_chromosomes
        Use X, Y and MT too.
    n_splits
        The number of splits.
    method
        "published" gives the paper's biased estimate, and its quantiles over the splits.
    aggregate
        How the splits are smoothed.
    fraction
        The share of people that selects variants.
    screening
        Pass only the strongest variants to the lasso, in each split anew.
    n_screened
        How many variants pass the screening.
    no_remainder
        Estimate from the selected variants alone, with no relationship matrix.
    seed
        The seed of the splits.
    """

    trait: tuple[str, ...] = ()
    missing: Annotated[tuple[str, ...] | None, Parameter(allow_leading_hyphen=True)] = None
    groups: Path | None = None
    no_families: bool = False
    all_chromosomes: bool = False
    n_splits: int = 50
    method: Literal["corrected", "published"] = "corrected"
    aggregate: Literal["median", "mean"] = "median"
    fraction: float = 0.5
    screening: Literal["marginal", "ridge"] | None = None
    n_screened: int = 10_000
    no_remainder: bool = False
    seed: int = SEED


@Parameter(name="*", group="With summary statistics")
@dataclass(frozen=True, kw_only=True)
class Regression:
    """How to analyse summary statistics.

    Parameters
    ----------
    ld
        The LD reference: genotypes, LD matrices or a saved panel.
    n_blocks
        The stretches of the genome that the jackknife leaves out in turn.
    max_chi_square
        Leave out variants with a larger squared z.
    """

    ld: list[Path] | None = None
    n_blocks: int = 200
    max_chi_square: float | None = None


@dataclass(frozen=True, kw_only=True)
class Genomes(Reference):
    """The options of a panel, three of which also apply to a study's own genotypes.

    Parameters
    ----------
    covariates
        A table of IDs and covariates, to regress out of the genotypes and any phenotypes.
    min_maf
        Leave out rarer variants [default: 0.01, or 0 with --ld].
    """

    min_maf: float | None = None  # type: ignore[assignment]


def correlate(
    files: list[Path],
    /,
    *,
    out: Out,
    confidence: float = 0.95,
    splitting: Splitting = Splitting(),
    regression: Regression = Regression(),
    genomes: Genomes = Genomes(),
    reading: Reading = Reading(),
    matching: Matching = Matching(),
    compute: Compute = Compute(),
) -> None:
    """Estimate genetic correlations and heritabilities, from genotypes or summary statistics.

    Parameters
    ----------
    files
        Genotypes and then a table of phenotypes, unless the .fam or .psam holds them.
        Or, with --ld, summary statistics, one file a trait.
    confidence
        The level of the intervals.
    """
    run = Run("correlate", locals())
    with compute.backend():
        if regression.ld is None:
            _refuse_given([regression, reading, matching, genomes], "summary statistics, with --ld")
            outcome = _from_genotypes(files, splitting, genomes, confidence, compute.jobs)
        else:
            _refuse_given([splitting], "genotypes and phenotypes, without --ld")
            outcome = _from_sumstats(
                files, regression, genomes, reading, matching, confidence, compute.jobs
            )
    run.finish(outcome)


def _refuse_given(groups: list[Any], use: str) -> None:
    """An option of the other kind of input would be ignored, and so is refused."""
    for group in groups:
        for option in fields(group):
            given = getattr(group, option.name) != option.default
            if given and option.name not in _ALSO_FOR_GENOTYPES:
                raise InputError(f"--{option.name.replace('_', '-')} applies to {use}.")


def _from_genotypes(
    files: list[Path], options: Splitting, genomes: Genomes, confidence: float, jobs: int
) -> Outcome:
    from sklearn_gwas.correlation.individuals import MIN_MAF, read_individuals
    from sklearn_gwas.correlation.split_smooth import SplitSmoothCorrelation

    model = SplitSmoothCorrelation(
        options.n_splits,
        method=options.method,
        aggregate=options.aggregate,
        fraction=options.fraction,
        screening=options.screening,
        n_screened=options.n_screened,
        remainder=not options.no_remainder,
        confidence=confidence,
        random_state=options.seed,
        n_jobs=jobs,
    )
    model.check_parameters()
    study = read_individuals(
        *_genotypes_and_table(files),
        traits=options.trait,
        covariates=genomes.covariates,
        groups=options.groups,
        families=not options.no_families,
        keep=genomes.keep,
        missing=options.missing,
        min_maf=MIN_MAF if genomes.min_maf is None else genomes.min_maf,
        autosomes=not options.all_chromosomes,
    )
    model.fit(study.genotypes, study.traits, covariates=study.covariates, groups=study.groups)
    tables = _tables(model) | {
        "splits.tsv": _split_table(model),
        "variants.tsv.gz": _variant_table(model, study.variants),
    }
    lines = [*study.notes, *_findings(model)]
    if study.groups is None and study.covariates is None:
        lines.append(
            "An environment that differs between families, lineages or ancestries counts as "
            "genetic here. Give them as --groups, or give principal components as --covariates."
        )
    if options.method == "published":
        lines.append("These intervals are the spread of the splits, not confidence intervals.")
    return Outcome(lines, tables, [model])


def _genotypes_and_table(files: list[Path]) -> tuple[list[Path], Path | None]:
    from sklearn_gwas.io.genotypes import genotype_files

    def is_table(path: Path) -> bool:
        return path.suffix in (".fam", ".psam", ".sample") or not genotype_files(path)

    genotypes, table = (
        (files[:-1], files[-1]) if files[1:] and is_table(files[-1]) else (files, None)
    )
    for path in genotypes:
        if path.is_file() and not genotype_files(path):
            raise InputError(
                f"{path} holds no genotypes. Give genotypes (.bed, .pgen, .vcf.gz, .bcf, .bgen) "
                "and then one table of phenotypes, or summary statistics with --ld."
            )
    return genotypes, table


def _from_sumstats(
    files: list[Path],
    options: Regression,
    genomes: Genomes,
    reading: Reading,
    matching: Matching,
    confidence: float,
    jobs: int,
) -> Outcome:
    from sklearn_gwas.correlation.ld_score import LDScoreRegression

    model = LDScoreRegression(
        n_blocks=options.n_blocks, max_chi_square=options.max_chi_square, confidence=confidence
    )
    model.check_parameters()
    for path in files:
        require_files([path])
    names, panel = trait_names(files), genomes.load(options.ld or [], jobs)
    studies = {}
    for name, path in zip(names, files, strict=True):
        sumstats = reading.read(path)
        try:
            studies[name] = matching.match(sumstats, panel, jobs)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    model.fit(studies)
    return Outcome(_findings(model), _tables(model), [model], studies)


def _tables(model: Any) -> dict[str, pd.DataFrame]:
    tables = {"correlations.tsv": model.pairs_, "heritability.tsv": model.traits_}
    return tables if len(model.pairs_) else dict(reversed(tables.items()))


def _split_table(model: Any) -> pd.DataFrame:
    import numpy as np
    import pandas as pd

    names = model.get_feature_names_out()
    part, a, b = np.nonzero(np.triu(np.ones_like(model.split_covariances_)))
    return pd.DataFrame(
        {
            "split": part // 2 + 1,
            "direction": part % 2 + 1,
            "trait_1": names[a],
            "trait_2": names[b],
            "covariance": model.split_covariances_[part, a, b],
            "correlation": model.split_correlations_[part, a, b],
        }
    )


def _variant_table(model: Any, variants: pd.DataFrame) -> pd.DataFrame:
    """A row for each trait and each variant that some split selected for it."""
    trait, row = model.selection_frequency_.nonzero()
    table = variants[["variant_id", "chrom", "pos", "effect_allele", "other_allele"]].iloc[row]
    return table.assign(
        trait=model.get_feature_names_out()[trait],
        effect=model.coef_[trait, row],
        frequency=model.selection_frequency_[trait, row],
    )


def _findings(model: Any) -> list[str]:
    lines = [
        f"{row.trait}: {row.note}."
        if row.note
        else f"{row.trait}: heritability {row.heritability:.3g}, standard error {row.se:.2g}."
        for row in model.traits_.head(_MOST_PRINTED).itertuples()
    ]
    if model.pairs_.empty:
        return [*lines, "A genetic correlation needs a second trait."]
    pairs = model.pairs_.dropna(subset="correlation")
    lines += [
        f"{row.trait_1} and {row.trait_2}: genetic correlation {row.correlation:.2f}, "
        f"{100 * model.confidence:g}% interval {row.lower:.2f} to {row.upper:.2f}."
        for row in pairs.sort_values("p", kind="stable").head(_MOST_PRINTED).itertuples()
    ]
    found, total = len(model.select()), len(model.pairs_)
    return [*lines, f"Pairs whose interval excludes 0: {found:,} of {total:,}."]
