"""Meta-analysis of studies that may share people."""

from sklearn_gwas.data.meta.analysis import MetaAnalysis, meta_analyze

__all__ = ["MetaAnalysis", "meta_analyze"]
