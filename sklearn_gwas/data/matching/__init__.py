"""Match summary statistics to the variants of an LD panel."""

from sklearn_gwas.data.matching.match import Match, match_variants

__all__ = ["Match", "match_variants"]
