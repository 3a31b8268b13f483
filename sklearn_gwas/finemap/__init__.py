"""One single-effects engine, SparsePro, SuSiE, credible sets and annotation enrichment."""
