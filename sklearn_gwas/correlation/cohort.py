"""People with their genotypes, traits, covariates and groups, checked once."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import svd
from sklearn.utils import check_array

from sklearn_gwas.core.arrays import Floats, Indices, Mask
from sklearn_gwas.core.errors import DataWarning, InputError
from sklearn_gwas.correlation.genotypes import StandardGenotypes

MIN_PEOPLE = 8
MAX_TRAITS = 50


@dataclass(frozen=True)
class Cohort:
    """The people who have at least one trait and every covariate.

    ``traits`` is (traits, people), standardised, with NaN where unmeasured; ``scale`` undoes the
    standardising. ``covariates`` is (people, columns) and begins with the intercept. ``groups``
    numbers the units that a split keeps whole: each person is one, unless groups were given.
    """

    genotypes: StandardGenotypes
    names: list[Any]
    traits: Floats
    scale: Floats
    binary: Mask
    covariates: Floats
    groups: Indices

    @classmethod
    def from_arrays(
        cls, genotypes: Floats, traits: Any, covariates: Any = None, groups: Any = None
    ) -> Cohort:
        """Build from genotypes (people, variants) and traits (people, traits)."""
        n_people = len(genotypes)
        traits, names = _trait_table(traits)
        if len(traits) != n_people:
            raise InputError(
                f"There are genotypes for {n_people:,} people and traits for {len(traits):,}. "
                "Give both one row a person, in the same order."
            )
        design = _design(covariates, n_people)
        measured, complete = ~np.isnan(traits).all(axis=1), ~np.isnan(design).any(axis=1)
        people = np.flatnonzero(measured & complete)
        if len(people) < MIN_PEOPLE:
            raise InputError(f"Only {len(people)} people have both a trait and every covariate.")
        if left_out := int((measured & ~complete).sum()):
            message = f"{left_out:,} people lack a covariate and are left out."
            warnings.warn(message, DataWarning, stacklevel=3)
        values, design = pd.DataFrame(traits[people]), design[people]
        levels = values.nunique().to_numpy()
        scale = np.where(levels > 1, values.std(ddof=0), 1)
        design[:, 1:] -= design[0, 1:].copy()  # a constant column becomes exactly 0
        design[:, 1:] -= design[:, 1:].mean(axis=0)
        design /= np.maximum(np.abs(design).max(axis=0), np.finfo(float).tiny)
        return cls(
            StandardGenotypes.from_array(genotypes, people if len(people) < n_people else None),
            names,
            np.ascontiguousarray(((values - values.mean()) * (levels > 1) / scale).to_numpy().T),
            scale,
            levels == 2,
            design,
            _group_numbers(groups, n_people, people),
        )

    @property
    def measured(self) -> Mask:
        return ~np.isnan(self.traits)

    @property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def effective_groups(self) -> float:
        """The number of equal groups that would weigh as these do."""
        return max(2.0, len(self.groups) ** 2 / float((np.bincount(self.groups) ** 2).sum()))

    def fault(self, trait: int, variance: float) -> str:
        """Why a trait, of which the covariates leave ``variance``, cannot be analysed, if so."""
        count = int(self.measured[trait].sum())
        if count < MIN_PEOPLE + 2 * (self.covariates.shape[1] - 1):
            return f"measured in only {count} people"
        return "" if variance > 1e-8 else "does not vary, beyond any covariates"

    def having(self, trait: int, people: Indices) -> Indices:
        """Those of ``people`` in whom a trait was measured."""
        return people[~np.isnan(self.traits[trait, people])]

    def basis(self, people: Indices) -> Floats:
        """Orthonormal float32 rows that span the covariates of ``people``."""
        _, sizes, rows = svd(self.covariates[people].T, full_matrices=False, check_finite=False)
        return np.ascontiguousarray(rows[sizes > 1e-8 * sizes.max(initial=0)], dtype=np.float32)

    def split(
        self, fraction: float, rng: np.random.Generator, mirrored: bool = False
    ) -> tuple[Indices, Indices]:
        """Two random parts of whole groups, the first with about ``fraction`` of the people.

        Without groups, people with the same measured traits are divided in that proportion too.
        From the same generator, the mirrored split takes its first part from the other end: for
        halves, it swaps them.
        """
        sizes = np.bincount(self.groups)
        order = rng.permutation(len(sizes))
        share = 1 - fraction if mirrored else fraction
        if len(sizes) == len(self.groups):
            patterns = np.packbits(self.measured[:, order], axis=0)
            order = order[np.lexsort(patterns)]
            starts = np.r_[True, np.diff(self.measured[:, order], axis=1).any(axis=0)]
            stratum = np.cumsum(starts) - 1
            counts = np.bincount(stratum)
            rank = np.arange(len(order)) - np.flatnonzero(starts)[stratum]
            chosen = order[rank + rng.random(len(counts))[stratum] < share * counts[stratum]]
        else:
            gaps = np.abs(np.cumsum(sizes[order])[:-1] - share * len(self.groups))
            chosen = order[: gaps.argmin() + 1]
        first = np.isin(self.groups, chosen, kind="table") != mirrored
        return np.flatnonzero(first), np.flatnonzero(~first)

    def folds(
        self, people: Indices, n_folds: int, rng: np.random.Generator
    ) -> list[tuple[Indices, Indices]]:
        """Training and held-out parts of ``people``, with groups kept whole."""
        groups = np.unique(self.groups[people], return_inverse=True)[1]
        fold = rng.permutation(groups.max() + 1)[groups] % n_folds
        return [(people[fold != number], people[fold == number]) for number in np.unique(fold)]


def adjust(values: Floats, basis: Floats) -> Floats:
    """What the orthonormal rows of ``basis`` leave of each row of ``values``."""
    return values - np.dot(values @ basis.T, basis)


def check_trait_count(n_traits: int) -> None:
    """Refuse more traits than time and memory allow, which grow with the number of pairs."""
    if n_traits > MAX_TRAITS:
        raise InputError(
            f"There are {n_traits:,} traits, and the limit is {MAX_TRAITS} at once. "
            "Choose some, and check that each column is a trait and each row a person."
        )


def _trait_table(traits: Any) -> tuple[Floats, list[Any]]:
    if isinstance(traits, pd.DataFrame):
        for name, column in traits.infer_objects().items():
            if column.dtype.kind not in "biuf":
                raise InputError(
                    f"The trait {name} is not numbers. Code a status as 0 and 1, and keep IDs in "
                    "the index; read_individuals matches files by ID."
                )
    values = check_array(
        traits, dtype=np.float64, ensure_2d=False, ensure_all_finite="allow-nan", input_name="y"
    )
    values = values.reshape(len(values), -1)
    check_trait_count(values.shape[1])
    return values, list(getattr(traits, "columns", range(values.shape[1])))


def _design(covariates: Any, n_people: int) -> Floats:
    if covariates is None:
        return np.ones((n_people, 1))
    table = pd.DataFrame(covariates).infer_objects()
    table = table.set_axis(range(table.shape[1]), axis=1)
    if len(table) != n_people:
        raise InputError(f"covariates has {len(table):,} rows for {n_people:,} people.")
    n_columns = sum(1 if table[c].dtype.kind in "biuf" else table[c].nunique() for c in table)
    if n_columns > n_people / 4:
        raise InputError(
            f"The covariates make {n_columns:,} columns for {n_people:,} people. Text counts as "
            "categories: check for a column of IDs, or of numbers with a stray word."
        )
    design = pd.get_dummies(table, drop_first=True).to_numpy(dtype=float, na_value=np.nan)
    if np.isinf(design).any():
        raise InputError("A covariate is infinite. Use NaN for a missing value.")
    intercept = np.where(table.isna().any(axis=1), np.nan, 1)
    return np.column_stack([intercept, design])


def _group_numbers(groups: Any, n_people: int, people: Indices) -> Indices:
    if groups is None:
        return np.arange(len(people))
    labels = np.asarray(groups, dtype=object)
    if labels.shape != (n_people,):
        raise InputError(f"groups needs one label for each of the {n_people:,} people.")
    numbers = pd.factorize(labels[people])[0]
    alone = numbers < 0  # no label: related to nobody
    numbers[alone] = numbers.max() + 1 + np.arange(alone.sum())
    if numbers.max() < 3:
        raise InputError(f"Splitting needs at least 4 groups; there are {numbers.max() + 1}.")
    return np.arange(len(people)) if numbers.max() + 1 == len(people) else numbers
