"""Figures of fitted models. Each function draws on ``ax``, or on new axes, and returns it.

matplotlib is imported only to draw, so that the report can be written without it.
"""

from sklearn_gwas.plot.agreement import expected_z
from sklearn_gwas.plot.genome import manhattan
from sklearn_gwas.plot.matrices import correlations, studies
from sklearn_gwas.plot.rankings import conditioning, enrichment
from sklearn_gwas.plot.regional import locus

__all__ = [
    "conditioning",
    "correlations",
    "enrichment",
    "expected_z",
    "locus",
    "manhattan",
    "studies",
]
