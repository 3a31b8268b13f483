"""Time searches over the lasso's penalty on chromosome 22, from an empty cache."""

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from timing import SHARED, best_time, row, timing_table

import sklearn_gwas as sg
from sklearn_gwas.data.cache import clear_memory


def search_seconds(data, alphas, knockoffs):
    search = GridSearchCV(sg.SummaryLassoBASIL(), {"alpha": alphas}, cv=5)
    sampler = sg.GhostKnockoffSampler(random_state=0)
    model = make_pipeline(sampler, search, sg.KnockoffFilter()) if knockoffs else search
    clear_memory()
    return best_time(lambda: model.fit(data), repeats=1)


def measure():
    panel = sg.LDPanel.from_genotypes(SHARED / "data" / "1000G_eur_chr22.bed")
    data = sg.SummaryData(sg.read_sumstats(SHARED / "data" / "ukb_height_chr22.fastGWA.gz"), panel)
    near = np.geomspace(1, 10, 20) / np.sqrt(data.n)
    search_seconds(data.take(slice(500)), near[-1:], knockoffs=True)  # loads the kernels
    for work, alphas, knockoffs in [
        ("between sampler and filter, from 1/√n to 10/√n", near, True),
        ("between sampler and filter, from 0.0001 to 0.1", np.geomspace(1e-4, 0.1, 20), True),
        ("for a polygenic score, from 1/√n to 10/√n", near, False),
    ]:
        yield row(
            f"Search of 20 alphas × 5 folds {work}; chromosome 22, one core",
            search_seconds(data, alphas, knockoffs),
            target="15 s",
        )


if __name__ == "__main__":
    print(timing_table(measure()))
