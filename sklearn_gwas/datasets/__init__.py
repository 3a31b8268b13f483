"""Simulated data with known answers, among them each paper's own simulation."""

from sklearn_gwas.datasets.annotated_loci import make_annotated_loci
from sklearn_gwas.datasets.correlated_traits import make_correlated_traits
from sklearn_gwas.datasets.gene_regions import make_gene_region
from sklearn_gwas.datasets.population import Population, make_population
from sklearn_gwas.datasets.studies import make_regions_study, make_study

__all__ = [
    "Population",
    "make_annotated_loci",
    "make_correlated_traits",
    "make_gene_region",
    "make_population",
    "make_regions_study",
    "make_study",
]
