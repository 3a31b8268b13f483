"""Pick people by population, notice a panel that pools several, and find the study's own."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import FilePath, Floats, Indices, Mask
from sklearn_gwas.core.errors import DataWarning, InputError, LDMismatchError
from sklearn_gwas.core.runner import one_blas_thread
from sklearn_gwas.data.genotype_source import (
    GenotypeWindow,
    covariate_basis,
    spread_evenly,
    standardise,
)
from sklearn_gwas.io.dosages import Genotypes
from sklearn_gwas.io.people import find_people, listed_people, population_labels, values_by_person

if TYPE_CHECKING:
    from sklearn_gwas.data.panel import LDPanel

EVERYONE = "all"
_POOLED_FST = 0.02  # between continents it is about 0.1, and within one below 0.01
_PROBES = 4_000
_FEWEST_PROBES = 30
_SMALLEST_GROUP = 10
_LABELLED_PEOPLE = 3_500
_CLUSTERED_PEOPLE = 500
_MOST_CLUSTERS = 6
_SHORTEST_SPAN = 5_000_000


@dataclass(frozen=True)
class Populations:
    """The groups that a panel pools, with their allele frequencies at some of its ``rows``.

    They are ``labelled`` by a sample file, or else clusters of the genotypes. The pool is
    ``meant`` if the user asked for these populations, or gave covariates that may account for them.
    """

    names: list[str]
    sizes: list[int]
    rows: list[int]
    eaf: list[list[float]]
    labelled: bool
    meant: bool


def choose_people(
    genotypes: Genotypes,
    keep: FilePath | Iterable[Any] | None,
    population: str | Iterable[str] | None,
    samples: FilePath | None,
    covariates: Any,
) -> tuple[Indices, pd.DataFrame, Floats | None]:
    """The people to use, their populations, and a basis of their covariates."""
    labels = population_labels(genotypes.people, samples)
    chosen = np.ones(len(labels), bool)
    if keep is not None:
        listed = listed_people(keep)
        chosen = find_people(genotypes.people, listed, "keep") >= 0
        if 2 * chosen.sum() < min(len(listed.drop_duplicates()), len(chosen)):
            message = f"Only {chosen.sum():,} of the {len(listed):,} people in keep have genotypes."
            warnings.warn(message, DataWarning, stacklevel=3)
    if population is not None:
        chosen &= _in_populations(labels, population)
    if covariates is not None:
        covariates = values_by_person(covariates, genotypes.people, "covariates")
        chosen &= ~np.isnan(covariates).any(axis=1)
    people = np.flatnonzero(chosen)
    if len(people) < 2:
        raise InputError(
            f"LD needs at least two people. Of {len(chosen):,} in the genotypes, keep, population "
            f"and covariates leave {len(people)}."
        )
    basis = None if covariates is None else covariate_basis(covariates[people])
    return people, labels.iloc[people], basis


def _in_populations(labels: pd.DataFrame, population: str | Iterable[str]) -> Mask:
    """Who has one of these labels, in any column and any letter case."""
    names = (population if isinstance(population, str) else ",".join(population)).split(",")
    if [name.strip().lower() for name in names] == [EVERYONE]:
        return np.ones(len(labels), bool)
    if labels.shape[1] == 0:
        raise InputError(
            "The genotypes name no populations. Give a sample file with a column of IDs and one "
            "named population or super_pop (samples=, --samples)."
        )
    upper = labels.apply(lambda column: column.str.upper())
    chosen = np.zeros(len(labels), bool)
    for name in names:
        members = upper.isin([name.strip().upper()]).any(axis=1).to_numpy()
        if not members.any():
            known = [label for _, column in labels.items() for label in column.dropna().unique()]
            raise InputError(
                f"Nobody belongs to population {name!r}. There are: {', '.join(known[:40])}."
            )
        chosen |= members
    return chosen


def find_populations(
    everything: GenotypeWindow, variants: pd.DataFrame, labels: pd.DataFrame, meant: bool
) -> Populations | None:
    """The groups among the window's people, if they differ as continents do.

    ``labels`` has one row for each of the people.
    """
    common = variants["eaf"].between(0.05, 0.95) & ~variants["chrom"].isin(["X", "Y", "MT"])
    if common.sum() < _FEWEST_PROBES or len(labels) < 2 * _SMALLEST_GROUP:
        return None
    probes = np.flatnonzero(common)[spread_evenly(common.sum(), _PROBES)]
    ends = variants.iloc[probes[[0, -1]]]
    # Within one locus, clusters of people are only its haplotypes.
    wide = ends["chrom"].nunique() > 1 or np.ptp(ends["pos"].to_numpy()) >= _SHORTEST_SPAN
    columns = [column for _, column in labels.items() if column.nunique() > 1]
    with one_blas_thread:
        for column in [*columns, None] if wide else columns:
            # Drawn, since a file may list its populations in turn.
            some = np.random.default_rng(0).permutation(len(labels))
            some = np.sort(some[: _CLUSTERED_PEOPLE if column is None else _LABELLED_PEOPLE])
            dosages = everything.reader.read(everything.rows[probes], everything.people[some])
            unit, mean, squares = standardise(dosages)
            if column is None:
                groups, fst = _clusters(unit)
                names = [f"group {k + 1}" for k in range(groups.max() + 1)]
            else:
                groups, found = pd.factorize(column.iloc[some].fillna("unlabelled"), sort=True)
                names, fst = found.tolist(), _fst(unit, groups)
            sizes = np.bincount(groups)
            large = np.flatnonzero(sizes >= _SMALLEST_GROUP)
            if fst >= _POOLED_FST and len(large) > 1:
                shift = _group_sums(unit, groups) / sizes * np.sqrt(squares)[:, None]
                eaf = np.round((mean[:, None] + shift).T[large] / 2, 3)
                return Populations(
                    [names[k] for k in large],
                    sizes[large].tolist(),
                    probes.tolist(),
                    eaf.tolist(),
                    labelled=column is not None,
                    meant=meant,
                )
    return None


def _group_sums(unit: Floats, groups: Indices) -> Floats:
    return unit @ np.eye(groups.max() + 1)[groups]


def _fst(unit: Floats, groups: Indices) -> float:
    """From the share of the variants' variance that lies between groups, beyond chance."""
    sizes = np.bincount(groups)
    between = np.sum(_group_sums(unit, groups) ** 2 / sizes) / len(unit)
    share = between - (1 - between) * (len(sizes) - 1) / max(len(groups) - len(sizes), 1)
    return float(share / (2 - share))


def _clusters(unit: Floats) -> tuple[Indices, float]:
    """Clusters from the first half of the genome, and their Fst in the second."""
    from scipy.cluster.hierarchy import fcluster, ward
    from scipy.linalg import eigh

    first, second = np.array_split(unit, 2)
    first, n = first.astype(np.float32), unit.shape[1]
    values, vectors = eigh(first.T @ first, subset_by_index=(n - _MOST_CLUSTERS + 1, n - 1))
    tree = ward(vectors * np.sqrt(values.clip(0)))
    cuts = [fcluster(tree, k, "maxclust") - 1 for k in range(2, _MOST_CLUSTERS + 1)]
    fst = np.array([_fst(second, groups) for groups in cuts])
    fewest = int(np.argmax(fst >= 0.95 * fst.max()))
    return cuts[fewest], fst[fewest]


def describe(populations: Populations) -> str:
    """The sentence that says what a panel pools."""
    total = sum(populations.sizes)
    shares = zip(populations.names, populations.sizes, strict=True)
    listing = ", ".join(f"{name} {size / total:.0%}" for name, size in shares)
    kind = "populations" if populations.labelled else "groups of different ancestry"
    return f"The panel pools {len(populations.names)} {kind} ({listing})."


def population_notes(panel: LDPanel, panel_index: Indices, study_eaf: Any) -> list[str]:
    """What a user should know of a pooled panel; nothing for any other.

    Parameters
    ----------
    panel : LDPanel
    panel_index : array of int
        The panel's row for each variant of the study.
    study_eaf : array or None
        Their frequencies in the study, for either allele. NaN is unknown.
    """
    return _assess(panel, panel_index, study_eaf)[0]


def check_population(panel: LDPanel, panel_index: Indices, study_eaf: Any) -> list[str]:
    """`population_notes`, but refuse a pool that was not asked for if the study is of one part.

    Raises
    ------
    LDMismatchError
        The message names the population that fits, and how to choose it.
    """
    notes, wrong = _assess(panel, panel_index, study_eaf)
    if wrong:
        raise LDMismatchError(
            f'{" ".join(notes)} To use the pool all the same, say population="{EVERYONE}" '
            f"(--population {EVERYONE})."
        )
    return notes


def _assess(panel: LDPanel, panel_index: Indices, study_eaf: Any) -> tuple[list[str], bool]:
    populations = panel.populations
    if populations is None or panel.in_sample:
        return [], False
    errors = _frequency_errors(populations, panel, panel_index, study_eaf)
    name = "NAME"
    if errors is None:
        finding = "The study has too few allele frequencies to tell which one it is from."
    else:
        best = int(np.argmin(errors[:-1]))
        if errors[best] >= 0.5 * errors[-1]:
            finding = "None of them alone fits the study's allele frequencies clearly better."
            return [f"{describe(populations)} {finding}"], False
        name = populations.names[best] if populations.labelled else name
        finding = (
            f"The study's allele frequencies fit {populations.names[best]} (off by "
            f"{np.sqrt(errors[best]):.3f}), not the pool (off by {np.sqrt(errors[-1]):.3f})."
        )
    notes = [f"{describe(populations)} {finding}"]
    if populations.meant:
        return notes, False
    remedy = (
        "LD differs between populations, and the wrong LD gives false discoveries: make the panel "
        f'of the study\'s population, with population="{name}" (--population {name})'
    )
    if not populations.labelled:
        remedy += " and a sample file (samples=, --samples), or list its people (keep=, --keep)"
    own = "If these are the study's own people, say so (in_sample=True, --in-sample)."
    return [*notes, f"{remedy}. {own}"], errors is not None


def _frequency_errors(
    populations: Populations, panel: LDPanel, panel_index: Indices, study_eaf: Any
) -> Floats | None:
    """The mean squared gap to the study's minor allele frequencies: by group, then the pool's."""
    study = np.full(len(panel.variants), np.nan)
    if study_eaf is not None:
        study[np.asarray(panel_index)] = np.asarray(study_eaf, float)
    study = study[populations.rows]
    known = (study >= 0) & (study <= 1)
    if known.sum() < _FEWEST_PROBES:
        return None
    pool = panel.variants["eaf"].to_numpy()[populations.rows]
    eaf = np.vstack([populations.eaf, pool])[:, known]
    return np.mean((np.abs(eaf - 0.5) - np.abs(study[known] - 0.5)) ** 2, axis=1)
