"""Time split and smooth beside the same procedure on glmnet, and at the paper's real size."""

from pathlib import Path

import numpy as np
import pandas as pd
from timing import CLI, RSCRIPT, WORK, best_time, row, run_command, run_r, timing_table

from sklearn_gwas import SplitSmoothCorrelation
from sklearn_gwas.datasets.correlated_traits import StructuredPopulation, make_correlated_traits
from sklearn_gwas.io.genotypes import write_plink

N_SPLITS = 50
GLMNET_SPLITS = 10  # every split costs the same, so their time is scaled up


def glmnet_seconds(study):
    """The tuning and ``N_SPLITS`` splits of split_smooth_glmnet.R, on one core."""
    folder = WORK / "glmnet"
    folder.mkdir(parents=True, exist_ok=True)
    study.genotypes.T.tofile(folder / "genotypes.bin")
    study.traits.T.tofile(folder / "traits.bin")
    script = Path(__file__).with_name("split_smooth_glmnet.R")
    tuning, splits, _ = run_r(script, folder, len(study.traits), GLMNET_SPLITS)
    return tuning + splits * N_SPLITS / GLMNET_SPLITS


def real_size_files(n_people=3069, n_variants=121_014):
    """Haploid genomes, and five binary traits like resistances to antibiotics."""
    prefix = WORK / f"isolates-{n_people}-{n_variants}"
    table = prefix.with_suffix(".tsv")
    if not table.exists():
        study = make_correlated_traits(
            n_people,
            n_traits=5,
            heritability=0.8,
            correlation=0.5,
            population=StructuredPopulation(n_variants, random_state=0),
            random_state=0,
        )
        ids, positions = [f"s{i}" for i in range(n_people)], np.arange(n_variants) + 1
        variants = pd.DataFrame({"variant_id": positions.astype(str), "pos": positions})
        variants = variants.assign(chrom="1", effect_allele="A", other_allele="G")
        people = pd.DataFrame({"family_id": "0", "person_id": ids})
        write_plink(prefix, variants, people, 2 * study.genotypes.T)
        resistant = study.traits > np.quantile(study.traits, 0.6, axis=0)
        traits = pd.DataFrame(resistant.astype(int), pd.Index(ids, name="IID"), list("ABCDE"))
        traits.to_csv(table, sep="\t")
    return prefix, table


def measure():
    study = make_correlated_traits(3051, "Ib", random_state=0)
    model = SplitSmoothCorrelation(2, random_state=0)
    model.fit(study.genotypes[:1000], study.traits[:1000])  # loads the kernels
    model.set_params(n_splits=N_SPLITS)
    yield row(
        f"Split and smooth, two sparse traits, 3,051 × 5,000, {N_SPLITS} splits, one core",
        best_time(lambda: model.fit(study.genotypes, study.traits), repeats=1),
        baseline=f"glmnet, scaled from {GLMNET_SPLITS} splits",
        baseline_seconds=RSCRIPT and glmnet_seconds(study),
        target="10×",
    )
    command = [CLI, "correlate", *real_size_files(), "-o", WORK / "correlate", "--jobs", 2]
    work = "`sklearn-gwas correlate`, five binary traits, 3,069 × 121,014, two cores"
    yield row(work, *run_command(*command, cores=2), target="150 s, 2 GB")


if __name__ == "__main__":
    print(timing_table(measure()))
