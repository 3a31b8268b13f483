"""The options that several commands share, each group with the call that it stands for."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from sklearn_gwas.core.errors import InputError, import_extra

if TYPE_CHECKING:
    import pandas as pd

    from sklearn_gwas.data.panel import LDPanel
    from sklearn_gwas.data.summary import SummaryData

Out = Annotated[Path, Parameter(name=["--out", "-o"], help="The folder for the results.")]
LD = Annotated[
    list[Path],
    Parameter(
        help="The LD reference: genotypes, LD matrices or a saved panel. For one file a "
        "chromosome, give their folder or a quoted pattern with *, or repeat the option."
    ),
]
SEED = 0


@Parameter(name="*", group="Summary statistics")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read summary statistics.

    Parameters
    ----------
    n
        The sample size, in place of the file's.
    n_cases
        With --n-controls, gives the effective sample size.
    n_controls
        See --n-cases.
    column
        ROLE=NAME names a column, as in effect_allele=A2; ROLE= ignores it. Can be repeated.
    test_rows
        The rows to keep by their TEST column; by default the additive test.
    alleles
        The .frq or .bim file with the alleles of a file that has none.
    """

    n: float | None = None
    n_cases: float | None = None
    n_controls: float | None = None
    column: tuple[str, ...] = ()
    test_rows: str | None = None
    alleles: Path | None = None

    def read(self, path: Path) -> pd.DataFrame:
        from sklearn_gwas.io.sumstats import read_sumstats

        pairs = [text.partition("=") for text in self.column]
        if not all(equals for _, equals, _ in pairs):
            raise InputError("--column takes ROLE=NAME, as in --column effect_allele=A2.")
        return read_sumstats(
            path,
            n=self.n,
            n_cases=self.n_cases,
            n_controls=self.n_controls,
            columns={role.strip(): name.strip() or None for role, _, name in pairs},
            test=self.test_rows,
            alleles=self.alleles,
        )


@Parameter(name="*", group="LD reference")
@dataclass(frozen=True, kw_only=True)
class Reference:
    """How to make a panel of genotypes or LD matrices.

    Parameters
    ----------
    blocks
        A BED file of LD blocks; by default they are cut where LD is weakest.
    keep
        A file with the IDs of the people to use.
    population
        Use the people with this label, such as EUR; "all" accepts a pooled panel.
    samples
        A table of IDs and populations, if the genotypes have none.
    covariates
        A table of covariates to project out of the genotypes.
    min_maf
        Leave out variants that are rarer in the panel.
    max_missing
        Leave out variants that lack a larger share of their calls.
    in_sample
        The LD is that of the study's own people.
    n_samples
        The number of genomes behind an LD matrix.
    variants
        The rows of an LD matrix, if no file beside it lists them.
    alleles_as_listed
        Vouch that a PLINK matrix counts allele 1, where no log shows it.
    """

    blocks: Path | None = None
    keep: Path | None = None
    population: tuple[str, ...] | None = None
    samples: Path | None = None
    covariates: Path | None = None
    min_maf: float = 0
    max_missing: float = 0.2
    in_sample: bool = False
    n_samples: int | None = None
    variants: Path | None = None
    alleles_as_listed: bool = False

    def load(self, ld: list[Path], jobs: int | None) -> LDPanel:
        from sklearn_gwas.data.loading import load_panel

        return load_panel(list(ld), n_jobs=jobs, **vars(self))


@Parameter(name="*", group="Matching and checking")
@dataclass(frozen=True, kw_only=True)
class Matching:
    """How to match a trait to the panel.

    Parameters
    ----------
    chain
        A UCSC chain file from the build of the summary statistics to that of the panel.
    exclude
        A region such as 6:25000000-34000000 to leave out. Can be repeated.
    min_info
        Drop variants with a lower imputation quality [default: 0.6].
    min_copies
        Drop variants with fewer copies of the minor allele in the panel [default: 3].
    max_frequency_gap
        Drop variants whose frequency differs more from the panel's [default: 0.2].
    as_published
        Take z and LD as they are, with no check or correction. The error rates may not hold.
    """

    chain: Path | None = None
    exclude: tuple[str, ...] = ()
    min_info: float | None = None
    min_copies: float | None = None
    max_frequency_gap: float | None = None
    as_published: bool = False

    def match(
        self, sumstats: pd.DataFrame, panel: LDPanel, jobs: int | None, **more: Any
    ) -> SummaryData:
        from sklearn_gwas.data.summary import SummaryData

        given = {name: value for name, value in vars(self).items() if value is not None}
        if given.pop("as_published"):
            given["n_reference"] = math.inf
        return SummaryData(sumstats, panel, n_jobs=jobs, **given, **more)


@Parameter(name="*", group="Computing")
@dataclass(frozen=True, kw_only=True)
class Compute:
    """Where the work runs.

    Parameters
    ----------
    jobs
        The cores to use; by default all.
    scheduler
        The address of a Dask scheduler, whose workers see the same files.
    """

    jobs: Annotated[int, Parameter(show_default=False)] = -1
    scheduler: str | None = None

    @contextmanager
    def backend(self) -> Iterator[None]:
        """Send the work inside to the cluster, if there is one."""
        from joblib import parallel_config

        from sklearn_gwas.core.runner import check_jobs

        check_jobs(self.jobs)
        if self.scheduler is None:
            yield
            return
        client = import_extra("distributed", "cluster").Client(self.scheduler)
        with client, parallel_config(backend="dask"):
            yield


@Parameter(name="*", group="Genes")
@dataclass(frozen=True, kw_only=True)
class Naming:
    """How to name findings by their genes.

    Parameters
    ----------
    genes
        A gene file (GTF, GFF3, BED, MAGMA or refFlat), to name each finding by its nearest gene.
    links
        A variant-to-gene table such as cS2G's, to map each set to genes.
    """

    genes: Path | None = None
    links: Path | None = None

    def read(self) -> GeneNames:
        from sklearn_gwas.io.genes import read_genes, read_variant_genes

        return GeneNames(
            None if self.genes is None else read_genes(self.genes),
            None if self.links is None else read_variant_genes(self.links),
        )


@dataclass(frozen=True)
class GeneNames:
    """The tables behind :class:`Naming`, read before any long work."""

    genes: pd.DataFrame | None
    links: pd.DataFrame | None

    def check(self, data: SummaryData) -> None:
        """Refuse genes of another genome build."""
        if self.genes is not None:
            from sklearn_gwas.genes.builds import check_same_genome

            check_same_genome(self.genes, data.variants)

    def tables(self, name: str, found: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """``found`` under its file ``name``, with nearest genes, and the genes of its sets."""
        from sklearn_gwas.genes.naming import link_sets, nearest_genes

        tables = {name: found}
        if self.genes is not None:
            tables[name] = found.join(nearest_genes(found, self.genes))
        if self.links is not None:
            tables["set_genes.tsv"] = link_sets(found, self.links)
        return tables
