"""A marginal scan of individual genotypes, with the LD that belongs to it."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.data.genotype_source import covariate_basis, scan_genotypes
from sklearn_gwas.data.panel import LDPanel, find_edges
from sklearn_gwas.io.genotypes import Genotypes, open_genotypes
from sklearn_gwas.io.people import values_by_person

_MISSING_INT8 = -127  # as bed-reader writes it


@dataclass(frozen=True)
class _ArrayReader:
    dosages: Floats
    seekable = False

    def read(self, rows: Indices, people: Indices) -> Floats:
        return self.dosages[rows].take(people, axis=1)


def _array_genotypes(genotypes: Any) -> Genotypes:
    """A copy of an array, whose columns stand on one unnamed chromosome at 1, 2, 3 and so on."""
    try:
        if isinstance(genotypes, pd.DataFrame):
            values = genotypes.to_numpy(np.float32, na_value=np.nan)
            is_int8 = bool((genotypes.dtypes == np.int8).all())
        else:
            values = np.asarray(genotypes.toarray() if hasattr(genotypes, "nnz") else genotypes)
            is_int8 = values.dtype == np.int8
        dosages = np.array(values.T, np.float32, order="C")
    except (ValueError, TypeError) as error:
        raise InputError(f"genotypes must be a path or hold only numbers: {error}") from error
    if dosages.ndim != 2 or dosages.size == 0 or np.isinf(dosages).any():
        raise InputError(
            "genotypes must be finite, with one row a person and one column a variant; "
            f"got shape {values.shape}."
        )
    if is_int8:
        dosages[dosages == _MISSING_INT8] = np.nan
    lowest = np.fmin.reduce(dosages, axis=None)
    if lowest < 0 and (dosages == 2).any() and np.isin(dosages[dosages > lowest], (0, 1, 2)).all():
        raise InputError(
            f"The genotypes are counts of 0, 1 or 2 but hold {lowest:g}. "
            "Mark missing calls with NaN."
        )
    p, n = dosages.shape
    nothing = pd.array([None] * p, "str")
    variants = pd.DataFrame(
        {
            "variant_id": pd.Index(getattr(genotypes, "columns", range(p))).astype(str),
            "chrom": "0",
            "pos": np.arange(1, p + 1),
            "effect_allele": nothing,
            "other_allele": nothing,
        }
    )
    ids = (genotypes.index if isinstance(genotypes, pd.DataFrame) else pd.RangeIndex(n)).astype(str)
    people = pd.DataFrame({"family_id": ids, "person_id": ids})
    return Genotypes(variants, people, _ArrayReader(dosages), ())


def marginal_scan(
    genotypes: Any, y: Any, covariates: Any = None, *, n_jobs: int | None = None
) -> tuple[LDPanel, pd.DataFrame]:
    """Test each variant by the score test of a linear model.

    z is the partial correlation times the root of the residual degrees of freedom, so its null
    covariance is exactly the panel's LD. People who lack ``y`` or a covariate are left out.

    Parameters
    ----------
    genotypes : path, or array or DataFrame of shape (n, p)
        Dosages, with NaN for missing calls. Every column of an array keeps its place, and one
        that does not vary gets z = 0.
    y : array of shape (n,), Series or path
        A Series with an index of IDs, or a file, is matched to the people by ID.
    covariates : array of shape (n, k), DataFrame or path, optional
        Projected out of both genotypes and ``y``, together with an intercept.
    n_jobs : int, optional
        Cores to use.

    Returns
    -------
    panel : LDPanel
        The in-sample LD.
    sumstats : DataFrame
        One row for each panel variant: the columns of ``read_sumstats``, and ``panel_index``.
    """
    on_disk = isinstance(genotypes, str | PathLike) or (
        isinstance(genotypes, list) and any(isinstance(p, str | PathLike) for p in genotypes[:1])
    )
    opened = open_genotypes(genotypes) if on_disk else _array_genotypes(genotypes)
    named = on_disk or (
        isinstance(genotypes, pd.DataFrame) and not isinstance(genotypes.index, pd.RangeIndex)
    )
    values = values_by_person(y, opened.people, "y", named=named)
    if values.shape[1] == 2 and np.all((values.sum(axis=1) == 1) | np.isnan(values[:, 0])):
        raise InputError("y must be numbers. Code cases as 1 and controls as 0.")
    if values.shape[1] != 1:
        raise InputError("y must be one column of numbers.")
    if covariates is not None:
        others = values_by_person(covariates, opened.people, "covariates", named=named)
        values = np.column_stack([values, others])
    people = np.flatnonzero(~np.isnan(values).any(axis=1))
    if len(people) < 3:
        raise InputError(f"Only {len(people)} people have y and every covariate.")
    basis = None if covariates is None else covariate_basis(values[people, 1:])
    trait = centred = values[people, 0] - values[people, 0].mean()
    if basis is not None:
        trait = centred - basis @ (basis.T @ centred)
    if np.ptp(centred) == 0 or trait @ trait <= 1e-12 * (centred @ centred):
        raise InputError("y does not vary, or the covariates explain all of it.")
    source, table = scan_genotypes(opened, people, n_jobs, basis=basis, trait=trait)
    squares, product = table.pop("squares"), table.pop("product")
    squares = squares.where(squares > 0)
    freedom = len(people) - 1 - (0 if basis is None else basis.shape[1])
    beta, se = product / squares, np.sqrt(trait @ trait / freedom / squares)
    edges = find_edges(table, source, "auto", n_jobs)
    sumstats = table.drop(columns="eaf").assign(
        z=(beta / se).fillna(0.0),
        n=float(len(people)),
        beta=beta,
        se=se,
        eaf=table["eaf"],
        panel_index=np.arange(len(table)),
    )
    return LDPanel(source, table, edges, n_samples=len(people), in_sample=True), sumstats
