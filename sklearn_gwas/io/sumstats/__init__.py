"""Summary statistics as each GWAS tool writes them."""

from sklearn_gwas.io.sumstats.reader import read_sumstats

__all__ = ["read_sumstats"]
