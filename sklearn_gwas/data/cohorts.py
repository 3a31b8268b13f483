"""Pseudo-cohorts: independent parts of a study, made from its summary statistics.

With e_k ~ N(0, Σ), the K vectors z/√K + e_k − ē are distributed as K independent cohorts.
"""

from typing import Any

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.core.linalg import cholesky
from sklearn_gwas.core.runner import random_stream
from sklearn_gwas.data.cache import Arrays
from sklearn_gwas.data.working import ROUNDING, PanelBlock

_SEED = 20_240_228


def pick_cohorts(cohorts: Indices, key: Any) -> Indices:
    """The cohorts that ``data[key]`` or ``data[key, ...]`` names."""
    if isinstance(key, tuple):
        rest = key[1:]
        if any(
            part is not ... and not (isinstance(part, slice) and part == slice(None))
            for part in rest
        ):
            raise InputError("Rows are pseudo-cohorts. To pick variants, use take() or region().")
        key = key[0]
    picked = np.sort(np.atleast_1d(cohorts[key]))
    if not len(picked) or (np.diff(picked) == 0).any():
        raise InputError("Pick at least one pseudo-cohort, and none twice.")
    return picked


def noise_weights(cohorts: Indices, n_folds: int) -> Floats:
    """The weights on e_1 … e_K in the z of these cohorts together."""
    chosen = np.bincount(cohorts, minlength=n_folds)
    return ((chosen - len(cohorts) / n_folds) / np.sqrt(len(cohorts))).astype(np.float32)


def block_noise(task: tuple[PanelBlock, Floats]) -> Floats:
    """The weighted sum of a block's e_k, which come from a fixed seed."""
    block, weights = task

    def compute() -> Arrays:
        upper = cholesky(block.regularised_ld(ROUNDING))
        white = random_stream(_SEED, block.index).standard_normal((len(weights), block.size))
        return {"noise": (white @ upper).astype(np.float32)}

    return weights @ block.cache.load(("cohorts", len(weights), block.n_genomes), compute)["noise"]
