"""Time reading, matching, meta-analysing and writing summary statistics, beside pandas."""

import sys

import numpy as np
import pandas as pd
from timing import CLI, WORK, best_time, row, run_command, timing_table

from sklearn_gwas.data.meta import meta_analyze
from sklearn_gwas.io.sumstats import read_sumstats
from sklearn_gwas.io.writing import write_table

PANEL_SIZE = 650_000

_READ_AND_MATCH = """
import sys, pandas
from sklearn_gwas.data.matching import match_variants
from sklearn_gwas.io.sumstats import read_sumstats
panel = pandas.read_parquet(sys.argv[2])
match = match_variants(read_sumstats(sys.argv[1]), panel, n_reference=500)
assert match.counts["kept"] > 600_000
"""
_PARSE = "import sys, pandas; pandas.read_csv(sys.argv[1], sep='\\t')"


def study_files(n_rows):
    """A study as fastGWA writes it, and the variants of a panel that holds some of them."""
    study, panel = WORK / f"study-{n_rows}.fastGWA.gz", WORK / f"variants-{n_rows}.parquet"
    if not study.exists():
        import pyarrow as pa
        import pyarrow.compute as pc
        from scipy.special import ndtr

        rng = np.random.default_rng(0)
        bases, first = pa.array(list("ACGT")), rng.integers(4, size=n_rows)
        second = (first + rng.choice([2, 1, 3], n_rows, p=[0.7, 0.15, 0.15])) % 4
        frequency, z = rng.uniform(0.01, 0.99, n_rows), rng.normal(size=n_rows)
        n = rng.integers(440_000, 456_000, n_rows)
        se = 1 / np.sqrt(2 * n * frequency * (1 - frequency))
        numbers = pa.array(rng.permutation(n_rows) * 13 + 1).cast(pa.string())
        table = pd.DataFrame(
            {
                "CHR": np.arange(n_rows) * 22 // n_rows + 1,
                "SNP": pc.binary_join_element_wise("rs", numbers, "").to_pandas(),
                "POS": np.cumsum(rng.integers(1, 5.8e9 / n_rows, n_rows)) % 240_000_000 + 1,
                "A1": bases.take(first).to_pandas(),
                "A2": bases.take(second).to_pandas(),
                "N": n,
                "AF1": frequency,
                "BETA": z * se,
                "SE": se,
                "P": 2 * ndtr(-np.abs(z)),
            }
        ).sort_values(["CHR", "POS"])
        chosen = table.iloc[np.sort(rng.choice(n_rows, PANEL_SIZE, replace=False))]
        swap, absent = rng.random((2, PANEL_SIZE)) < [[0.5], [0.02]]
        variants = {
            "variant_id": chosen["SNP"].where(~absent, chosen["SNP"] + "0000000"),
            "chrom": chosen["CHR"].astype(str),
            "pos": chosen["POS"] + absent,
            "effect_allele": chosen["A1"].where(~swap, chosen["A2"]),
            "other_allele": chosen["A2"].where(~swap, chosen["A1"]),
            "eaf": chosen["AF1"].where(~swap, 1 - chosen["AF1"]),
        }
        WORK.mkdir(exist_ok=True)
        pd.DataFrame(variants).to_parquet(panel, index=False)
        write_table(table, study)
    return study, panel


def result_table(sumstats):
    """Fifteen columns, like those of a per-variant result."""
    rng, size = np.random.default_rng(0), len(sumstats)
    return sumstats.assign(
        block=np.arange(size) // 380,
        group=np.arange(size) // 3,
        importance=rng.exponential(size=size) * (rng.random(size) < 0.02),
        qvalue=np.minimum(rng.exponential(30, size), 1),
        selected=rng.random(size) < 0.001,
    )


def measure():
    for n_rows, target in [(PANEL_SIZE, None), (10_000_000, "twice pandas' time, 2.5 GB")]:
        study, panel = study_files(n_rows)
        seconds, peak_mb = run_command(sys.executable, "-c", _READ_AND_MATCH, study, panel)
        parse, _ = run_command(sys.executable, "-c", _PARSE, study)
        work = f"Read {n_rows:,} gzipped rows and match them to {PANEL_SIZE:,} variants"
        yield row(work, seconds, peak_mb, "pandas.read_csv alone", parse, target)

    study, _ = study_files(PANEL_SIZE)
    sumstats, out = read_sumstats(study), WORK / "written.tsv.gz"
    table = result_table(sumstats)
    compression = {"method": "gzip", "compresslevel": 1}
    yield row(
        f"Write {len(table):,} rows of {table.shape[1]} columns, gzipped",
        best_time(lambda: write_table(table, out)),
        baseline="DataFrame.to_csv",
        baseline_seconds=best_time(
            lambda: table.to_csv(
                out, sep="\t", index=False, float_format="%.6g", compression=compression
            ),
            repeats=1,
        ),
        target="1 s",
    )

    rng, sumstats = np.random.default_rng(0), sumstats.drop(columns=["beta", "se"])
    studies = [
        sumstats.assign(z=sumstats["z"] * 0.6 + rng.normal(0, 0.8, len(table))) for _ in range(10)
    ]
    work = f"Meta-analyse 10 tables of {PANEL_SIZE:,} variants"
    yield row(work, best_time(lambda: meta_analyze(studies), repeats=2))
    paths = [WORK / f"meta-{k}.tsv.gz" for k in range(3)]
    for path, frame in zip(paths, studies, strict=False):
        write_table(frame, path)
    seconds, peak_mb = run_command(CLI, "meta", *paths, "-o", WORK / "meta")
    yield row(f"`sklearn-gwas meta` on 3 files of {PANEL_SIZE:,} variants", seconds, peak_mb)


if __name__ == "__main__":
    print(timing_table(measure()))
