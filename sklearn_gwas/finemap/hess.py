"""SparsePro's hyperparameters, from the lead variants of a locus."""

import numpy as np
from scipy.special import ndtri

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.finemap.ld import LDOperator

_SIGNIFICANT = -ndtri(1e-5 / 2)
_CLUMPED = 0.2
MOST_LEADS = 50


def lead_variants(z: Floats, ld: LDOperator) -> tuple[Indices, Floats]:
    """The leads of clumps (|r| > 0.2), up to the first with p > 1e-5, and the LD among them."""
    strength = np.abs(z)
    leads: list[int] = []
    columns = []
    while len(leads) < MOST_LEADS and strength.max() >= 0:
        leads.append(int(strength.argmax()))
        columns.append(ld.column(leads[-1]))
        if strength[leads[-1]] < _SIGNIFICANT:
            break
        strength[np.abs(columns[-1]) > _CLUMPED] = -1
        strength[leads[-1]] = -1
    return np.array(leads), np.array([column[leads] for column in columns])


def local_heritability(z: Floats, ld: Floats, n: float) -> float:
    """HESS on the lead variants: (zᵀΣ⁻¹z − P) / (n − P), kept from 0.0001 to 0.9."""
    explained = z @ np.linalg.lstsq(ld, z, rcond=1e-3)[0]
    return float(np.clip((explained - len(z)) / max(n - len(z), 1), 1e-4, 0.9))
