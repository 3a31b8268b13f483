"""The gene-based tests. Each takes a `Gene` and returns log p, or NaN where it does not apply."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.checks import check_choice, check_number
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.genes.gene import Gene, make_gene
from sklearn_gwas.genes.skat_o import log_skat_o
from sklearn_gwas.genes.symmetric import Symmetric
from sklearn_gwas.genes.tails import (
    cauchy_combination,
    log_chi2_tail,
    log_f_tail,
    log_normal_tail,
    log_quadratic_tail,
)

Test = str | Callable[[Gene], float]
_EXPLAINED = 0.85
_SMALLEST_SHARE = 0.001
_HARMONICS = 12


def _burden(gene: Gene) -> float:
    variance = gene.weights @ gene.null.times(gene.weights)
    if variance < 1e-9:
        return math.nan
    return _regression_tail((gene.weights @ gene.z) ** 2 / variance, 1, None, gene.panel_size)


def _skat(gene: Gene) -> float:
    scores = gene.weights * gene.z
    return log_quadratic_tail(scores @ scores, gene.score_axes[0])


def _skat_o(gene: Gene) -> float:
    return log_skat_o(gene.weights * gene.z, *gene.score_axes)


def principal_components(gene: Gene) -> Floats:
    """Columns that turn z into the leading components, each of variance 1."""
    values, vectors = gene.genotype_axes
    shares = values / values.sum()
    needed = int(np.searchsorted(np.cumsum(shares), _EXPLAINED - 1e-9)) + 1
    count = max(1, min(needed, int(np.count_nonzero(shares > _SMALLEST_SHARE))))
    return gene.genotype_scale[:, None] * vectors[:, :count] / np.sqrt(values[:count])


def fourier_components(gene: Gene) -> Floats | None:
    """Columns that turn z into uncorrelated scores of smooth effects; None if too few variants."""
    size, span = 2 * _HARMONICS + 1, np.ptp(gene.positions)
    if len(gene.z) <= size or span == 0 or len(gene.genotype_axes[0]) <= size:
        return None
    turns = np.outer((gene.positions - gene.positions.min()) / span, np.arange(1, _HARMONICS + 1))
    waves = np.stack([np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)], axis=2)
    basis = np.column_stack([np.full(len(turns), 0.5**0.5), waves.reshape(len(turns), -1)])
    basis *= gene.genotype_scale[:, None]
    gram = basis.T @ gene.null.times(basis)
    if (np.abs(np.diag(np.linalg.qr(gram, "r"))) < 1e-3 * np.linalg.norm(gram, axis=0)).any():
        return None
    if gene.panel_size is not None:
        # A contrast that few genomes carry looks too quiet in a panel. Allow each variant one
        # recombinant that the panel lacks.
        heterozygosity = 0.25 if gene.maf is None else 2 * gene.maf * (1 - gene.maf)
        gram += (basis.T / (heterozygosity * gene.panel_size)) @ basis
    values, vectors = np.linalg.eigh(gram)
    return basis @ (vectors / np.sqrt(values)) if values[0] > 0 else None


def _pca(gene: Gene) -> float:
    scores = gene.z @ principal_components(gene)
    return _regression_tail(scores @ scores, len(scores), _study(gene), None)


def _flm(gene: Gene) -> float:
    if (components := fourier_components(gene)) is None:
        return math.nan
    scores = gene.z @ components
    return _regression_tail(scores @ scores, len(scores), _study(gene), gene.panel_size)


def _acat_v(gene: Gene) -> float:
    return cauchy_combination(log_normal_tail(gene.z / np.sqrt(gene.null.diagonal)))


def _study(gene: Gene) -> float | None:
    return gene.n if gene.n_reference == math.inf else None


def _regression_tail(q: float, df: int, n: float | None, panel_size: float | None) -> float:
    """The tail of a score χ²: by the peers' F test given ``n``, by Hotelling's T² given a panel."""
    if n is not None and max(q, df) < n - 1:
        return log_f_tail((n - 1 - df) / df * q / (n - 1 - q), df, n - 1 - df)
    if panel_size is None:
        return log_chi2_tail(q, df)
    left = panel_size - df
    return log_f_tail(q / df * left / (panel_size - 1), df, left) if left > 0 else math.nan


TESTS: dict[str, Callable[[Gene], float]] = {
    "burden": _burden,
    "skat": _skat,
    "skat_o": _skat_o,
    "pca": _pca,
    "flm": _flm,
    "acat_v": _acat_v,
}


def _run_own(function: Callable[[Gene], float], gene: Gene) -> float:
    p = function(gene)
    if isinstance(p, float | np.floating) and np.isnan(p):
        return math.nan
    p = check_number(p, "The p-value of your test", 0, 1, "[]")
    return math.log(p) if p else -math.inf


def resolve_tests(test: Test | Sequence[Test]) -> dict[str, Callable[[Gene], float]]:
    """The functions, by name, whose log p-values a ``test`` parameter asks to combine."""
    found: dict[str, Callable[[Gene], float]] = {}
    for one in test if isinstance(test, list | tuple) and test else [test]:
        if callable(one):
            name = getattr(one, "__name__", "own").strip("<>")
            found[f"{name}_{len(found)}" if name in found | TESTS else name] = partial(
                _run_own, one
            )
        else:
            check_choice(one, "test", [*TESTS, "acat_o"])
            found |= TESTS if one == "acat_o" else {str(one): TESTS[str(one)]}
    return found


def gene_log_p(
    z: ArrayLike,
    covariance: ArrayLike,
    test: Test | Sequence[Test] = "skat_o",
    *,
    eaf: ArrayLike | None = None,
    se: ArrayLike | None = None,
    positions: ArrayLike | None = None,
    n: float | None = None,
    n_reference: float | None = None,
) -> float:
    """Test one gene, and return the natural logarithm of its p-value.

    Parameters
    ----------
    z : array of shape (m,)
    covariance : array of shape (m, m)
        The LD, or the covariance that conditioning gave.
    test : str, callable or list
        As for `GeneTest`.
    eaf, se : array of shape (m,), optional
        Frequencies of the counted alleles, and standard errors. Without ``eaf`` weights are equal.
    positions : array of shape (m,), optional
        For FLM; evenly spaced by default.
    n : float, optional
        The study's size, for the F test of PCA and FLM with ``n_reference=math.inf``.
    n_reference : float, optional
        The genomes behind the LD; None if it is exact.
    """
    scores, matrix = np.asarray(z, float), np.asarray(covariance, float)
    size = scores.size
    if not size or scores.ndim != 1 or matrix.shape != (size, size):
        raise InputError(f"z has shape {scores.shape} and its covariance {matrix.shape}.")
    if not (np.isfinite(scores).all() and np.isfinite(matrix).all() and np.diag(matrix).min() > 0):
        raise InputError("z and its covariance must be finite, with variances above 0.")

    def column(values: ArrayLike | None, name: str, default: Floats) -> Floats:
        if values is not None and np.shape(values) != (size,):
            raise InputError(f"{name} needs one value for each of the {size} variants.")
        return default if values is None else np.asarray(values, float)

    gene = make_gene(
        scores,
        Symmetric(matrix),
        ld_row=matrix.__getitem__,
        eaf=column(eaf, "eaf", np.full(size, np.nan)),
        se=column(se, "se", np.full(size, np.nan)),
        positions=column(positions, "positions", np.arange(size)),
        n=n,
        n_reference=n_reference,
    )
    return cauchy_combination(np.array([run(gene) for run in resolve_tests(test).values()]))
