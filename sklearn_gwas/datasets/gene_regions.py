"""The TauCOR paper's simulator: z-scores of a gene and its flanks, with no individuals."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack
from sklearn.utils import Bunch

from sklearn_gwas.core.checks import check_count, check_number
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.core.runner import Seed, random_stream, resolve_seed
from sklearn_gwas.genes.region import gene_mask


def make_gene_region(
    ld: ArrayLike,
    gene: ArrayLike,
    *,
    rho: float = 0.0,
    heritability: float = 0.5,
    n_causal: float = 10,
    people_per_variant: float = 0.05,
    n_draws: int = 1,
    random_state: Seed = None,
) -> Bunch:
    """Draw causal variants, their effects b ~ N(0, τ), and z ~ N(ld·b, ld).

    Every variant of the genome explains as much on average, so that a region of ``p`` variants has
    τ = ``people_per_variant * p * heritability / n_causal``.

    Parameters
    ----------
    ld : array of shape (p, p)
        The LD of the gene and its flanks.
    gene : mask or indices
        The gene's variants.
    rho : float
        The expected share of the causal variants that lie in the gene.
    heritability : float
        Of the whole genome.
    n_causal : float
        Their expected number; each variant is causal independently. With ``rho=0`` and the number
        of flanking variants, all of those are causal: a polygenic background.
    people_per_variant : float
        The study's size over the number of variants in the genome.
    n_draws : int
    random_state : int, optional

    Returns
    -------
    Bunch
        ``z``, ``effects`` (on the z scale) and the mask ``causal``, each of shape
        ``(n_draws, p)``, and ``tau``.
    """
    matrix = np.asarray(ld, float)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not np.isfinite(matrix).all():
        raise InputError(f"ld must be a square matrix of finite numbers; got {matrix.shape}.")
    inside = gene_mask(gene, len(matrix))
    check_number(rho, "rho", 0, 1, "[]")
    chance = np.zeros(len(matrix))
    for where, share, name in (inside, rho, "gene"), (~inside, 1 - rho, "flanks"):
        if share * check_number(n_causal, "n_causal") > where.sum():
            raise InputError(f"n_causal is too large for the {where.sum()} variants of the {name}.")
        chance[where] = share * n_causal / max(where.sum(), 1)
    tau = check_number(people_per_variant, "people_per_variant") * len(matrix) / n_causal
    tau *= check_number(heritability, "heritability", 0, 1, "[]")
    rng = random_stream(resolve_seed(random_state))
    causal = rng.random((check_count(n_draws, "n_draws"), len(matrix))) < chance
    effects = causal * rng.normal(0, np.sqrt(tau), causal.shape)
    upper, order, rank, _ = lapack.dpstrf(matrix, tol=1e-10)  # real LD is singular
    z = effects @ matrix
    z[:, order - 1] += rng.standard_normal((n_draws, rank)) @ np.triu(upper[:rank])
    return Bunch(z=z, effects=effects, causal=causal, tau=tau)
