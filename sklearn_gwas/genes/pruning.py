"""Polygene pruning: drop a gene's variants that echo stronger ones outside it."""

from dataclasses import dataclass, replace

import numpy as np

from sklearn_gwas.core.arrays import Indices
from sklearn_gwas.genes.region import Region


@dataclass(frozen=True)
class Pruned:
    """Drops the variants with these keys from the gene."""

    keys: Indices

    def __call__(self, region: Region) -> Region:
        return replace(region, gene=np.setdiff1d(region.gene, region.find(self.keys)[0]))


def prune(region: Region, threshold: float, r2: float) -> Pruned:
    """Find the variants in LD over ``r2`` with a flanking one of larger χ², above ``threshold``."""
    chi2 = region.z**2
    strong = region.flanks[chi2[region.flanks] > threshold]
    linked = region.ld.between(region.gene, strong) ** 2 > r2
    echoes = (linked & (chi2[strong] >= chi2[region.gene, None])).any(axis=1)
    return Pruned(region.keys[region.gene[echoes]])
