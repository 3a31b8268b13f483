"""Time CIT-Lasso: the command on a genome, Python beside baselines, and the dense kernels."""

import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from itertools import cycle, pairwise
from pathlib import Path

import numpy as np
import plain_cit_lasso
from populations import tiled_genome, tiled_trait
from timing import CLI, SHARED, WORK, best_time, row, run_command, timing_table

import sklearn_gwas as sg
from sklearn_gwas.core import linalg
from sklearn_gwas.core.runner import one_blas_thread
from sklearn_gwas.data.cache import clear_memory
from sklearn_gwas.io.writing import write_table
from sklearn_gwas.knockoffs.construction import Recipe
from sklearn_gwas.knockoffs.solvers import solve_maxent

HEIGHT = SHARED / "data" / "ukb_height_chr22.fastGWA.gz"
GENOTYPES = SHARED / "data" / "1000G_eur_chr22.bed"


def trait_file(n_variants, seed):
    """Each trait but the first lacks its own 5% of the variants."""
    path = WORK / f"trait-{n_variants}-{seed}.tsv.gz"
    if not path.exists():
        population = tiled_genome(n_variants)[1]
        write_table(
            tiled_trait(population, n_variants, seed, kept_share=1 - 0.05 * (seed > 0)), path
        )
    return path


def select(traits, ld, *more, cores=1, **options):
    with tempfile.TemporaryDirectory() as out:
        command = CLI, "select", *traits, "--ld", ld, "-o", out, "--jobs", cores, *more
        return run_command(*command, cores=cores, **options)


def small():
    yield row("`sklearn-gwas --help`", *run_command(CLI, "--help"), target="0.5 s")
    select([HEIGHT], GENOTYPES)
    seconds, peak = select([HEIGHT], GENOTYPES)
    yield row("`select`, height on chromosome 22, from genotypes", seconds, peak, target="4 s")
    with tempfile.TemporaryDirectory() as empty:
        first, peak = select([HEIGHT], GENOTYPES, env={"NUMBA_CACHE_DIR": empty})
    yield row("The first run's compiling, on top of that", first - seconds, peak, target="20 s")


def genome(n_variants=650_000):
    genotypes = tiled_genome(n_variants)[0].with_suffix(".bed")
    traits, panel = [trait_file(n_variants, seed) for seed in range(5)], WORK / "panel"

    def best(*arguments, **options):
        return min(select(*arguments, **options) for _ in range(2))

    one, peak = best(traits[:1], genotypes)
    yield row("`select`, 650,000 variants, from genotypes", one, peak)
    two, peak = best(traits[:1], genotypes, cores=2)
    yield row("The same on two cores", two, peak, "one core", one, "25 s, 1.7×, 2.5 GB")
    with ThreadPoolExecutor() as pool:
        both = pool.map(lambda core: select(traits[:1], genotypes, first_core=core)[0], (0, 1))
        work = "The most that two cores can give: half the time of two such runs side by side"
        yield row(work, max(both) / 2, None, "one core", one)
    shutil.rmtree(panel, ignore_errors=True)
    cost = run_command(CLI, "panel", genotypes, "-o", panel, "--jobs", 2, cores=2)
    size = sum(file.stat().st_size for file in panel.rglob("*")) / 1e9
    yield row(f"`panel`, with knockoffs, on two cores: {size:.2f} GB", *cost, target="1 GB on disk")
    one, peak = best(traits[:1], panel)
    yield row("`select`, 650,000 variants, from the saved panel", one, peak, target="10 s")
    several, peak = best(traits, panel)
    further = (several - one) / (len(traits) - 1)
    yield row("Each further trait, with its own variants", further, peak, target="5 s")
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        many = under_many_names(traits[1:], Path(folder), 10)
        (few, _), (all_ten, peak) = best(many[:2], panel, cores=2), best(many, panel, cores=2)
    yield row("The same on two cores", (all_ten - few) / 8, peak, "one core", further, "5 s, 1.7×")


def under_many_names(traits, folder, count):
    """``count`` files, which go round the ``traits``."""
    names = [folder / f"{k}.tsv.gz" for k in range(count)]
    for name, trait in zip(names, cycle(traits)):
        name.hardlink_to(trait)
    return names


def beside_baselines():
    panel = sg.LDPanel.from_genotypes(GENOTYPES)
    data = sg.SummaryData(sg.read_sumstats(HEIGHT), panel)
    spans, rng = list(pairwise(data.block_edges))[::6], np.random.default_rng(0)
    index = data.variants["panel_index"].to_numpy()
    part = data.take(np.concatenate([np.arange(*span) for span in spans]))

    def ours():
        clear_memory()
        sg.CITLasso(random_state=0).fit(part)

    def plain():
        for a, b in spans:
            plain_cit_lasso.importances(data.z[a:b], panel.ld(index[a:b]), 2.3, 11, rng)

    work = f"`CITLasso.fit`, construction included, {len(spans)} blocks of height"
    yield row(work, best_time(ours), None, "plain NumPy", best_time(plain, 1))
    ld = 0.99 * panel.ld(np.arange(100)) + 0.01 * np.eye(100)
    yield beside_cvxpy(ld[:25, :25])
    if find_spec("knockpy"):
        yield beside_knockpy(ld, rng)
    else:
        print("knockpy is absent, so it is not timed.", file=sys.stderr)


def beside_cvxpy(ld):
    import cvxpy as cp

    d = cp.Variable(len(ld))
    problem = cp.Problem(cp.Maximize(cp.log_det(1.2 * ld - cp.diag(d)) + 5 * cp.sum(cp.log(d))))
    ours = best_time(lambda: solve_maxent(ld, np.arange(len(ld)), 5))
    peer = best_time(lambda: problem.solve(solver=cp.CLARABEL), 1)
    return row(f"Maximum entropy to the optimum, {len(ld)} variants", ours, None, "cvxpy", peer)


def beside_knockpy(ld, rng):
    """knockpy's fast solver takes one copy and no groups."""
    from knockpy.knockoffs import GaussianSampler

    p, recipe = len(ld), Recipe(1, representatives=False)
    z = rng.multivariate_normal(np.zeros(p), ld)

    def ours():
        noise = rng.standard_normal((1, 3, p), "f")
        recipe.factors(ld, np.arange(p)).sample(z, np.arange(p), noise, np.ones(p))

    def peer():
        GaussianSampler(z[None], mu=np.zeros(p), Sigma=ld, method="maxent").sample_knockoffs()

    work = f"Construct and sample one ungrouped knockoff, {p} variants"
    name = "knockpy" if find_spec("choldate") else "knockpy without choldate"
    return row(work, best_time(ours), None, name, best_time(peer, 1))


def kernels():
    """Each beside the time that its arithmetic would take at the rate of a large product."""
    rng = np.random.default_rng(0)
    for p in (400, 4_000):
        ld = 0.9 ** np.abs(np.subtract.outer(np.arange(p), np.arange(p))).clip(max=200)
        upper, rows = linalg.cholesky(ld).astype("f"), rng.standard_normal((35, p), "f")
        for work, function, arguments, flops in (
            ("Cholesky factor", linalg.cholesky, (ld,), p**3 / 3),
            ("Root of the inverse", linalg.inverse_root, (ld,), 2 * p**3 / 3),
            ("Sampling product", linalg.colour, (upper, rows), rows.size * p),
        ):
            square = np.ones((1_500, 1_500), arguments[0].dtype)
            rate = 2 * 1_500**3 / best_time(lambda square=square: square @ square.copy(), 2)
            seconds = best_time(lambda f=function, a=arguments: f(*a), 3 + 2_000 // p)
            ideal = f"at {rate / 1e9:.0f} GFLOP/s"
            yield row(f"{work}, {p:,} variants", seconds, None, ideal, flops / rate)


def measure():
    yield from small()
    yield from genome()
    with one_blas_thread:
        yield from beside_baselines()
        yield from kernels()


if __name__ == "__main__":
    print(timing_table(measure()))
