"""Which variants a bare LD matrix holds, and which of their alleles it counts.

PLINK's files say neither. Unless told otherwise it counts the minor allele, whatever the ``.bim``
file lists, so its log is the evidence. Without evidence the matrix is refused.
"""

import re
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import FilePath, Floats
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.dosages import Genotypes, reading
from sklearn_gwas.io.filesets import stamp, suffix_of
from sklearn_gwas.io.genotypes import genotype_files, open_genotypes
from sklearn_gwas.io.ld_matrix import LDMatrix, LowerRows, read_matrix_variants, read_rows
from sklearn_gwas.io.plain_ld import (
    is_pair_table,
    load_binary,
    load_pairs,
    load_text,
    squared_error,
)
from sklearn_gwas.io.plink import read_variants
from sklearn_gwas.io.tables import read_table

_ENDING = re.compile(r"(\.ld|(\.(un)?phased)?\.vcor[12]?)(\.bin|\.gz|\.zst)?$|\.\w+$")
_PLINK_TABLES = (".bim", ".pvar", ".pvar.zst")
_RECODING = {"a1-allele", "a2-allele", "reference-allele", "update-ref-allele", "read-freq"}
_RECODING |= {"ref-allele", "alt-allele", "alt1-allele", "maj-ref", "ref-from-fa", "update-alleles"}
_WRITING = {"make-just-bim", "make-bed", "make-just-pvar", "make-pgen"}
_SITE = ["chrom", "pos", "variant_id"]
_SIGNS_EXPECTED_FROM = 20


@dataclass(frozen=True)
class _Log:
    """The PLINK run that wrote a matrix. It is empty if there is no log of it."""

    options: dict[str, str] = field(default_factory=dict)
    founders: int = 0
    genotypes: Path | None = None

    @property
    def is_plink_1(self) -> bool:
        return "r" in self.options

    @property
    def ref_based(self) -> bool:
        return any("ref-based" in words.split() for words in self.options.values())


def _read_log(path: Path, ending: str) -> _Log:
    text = path.read_text(errors="replace") if path.is_file() else ""
    options = dict(re.findall(r"^  --(\S+) ?(.*)$", text, re.MULTILINE))
    wrote_ld = any(re.fullmatch(r"r2?(-(un)?phased)?", name) for name in options)
    if not wrote_ld or not re.search(re.escape(ending) + r"\s", text):
        return _Log()
    folders = [*re.findall(r"^Working directory: (.*)$", text, re.MULTILINE), path.parent]
    inputs = [
        Path(folder, options[flag].removesuffix(" vzs") + suffix)
        for flag, suffix in (("bfile", ".bed"), ("pfile", ".pgen"), ("vcf", ""), ("bcf", ""))
        if flag in options
        for folder in folders
    ]
    founders = [0, *re.findall(r"(\d+) founders", text)][-1]
    return _Log(options, int(founders), next(filter(Path.is_file, inputs), None))


@lru_cache(maxsize=1)
def _open_once(path: Path, stamp: Any) -> Genotypes:
    return open_genotypes(path)


def _rows_of(wanted: pd.DataFrame, table: pd.DataFrame, key: list[str]) -> Floats:
    """The row of ``table`` for each of ``wanted``; NaN unless there is exactly one."""
    numbered = table[key].assign(row=np.arange(len(table)))
    unique = numbered[table[key[-1]].isin(wanted[key[-1]])].drop_duplicates(key, keep=False)
    return wanted[key].merge(unique, how="left")["row"].to_numpy(float)


def _pick(wanted: pd.DataFrame, table: pd.DataFrame, key: list[str], path: Path) -> pd.DataFrame:
    rows = _rows_of(wanted, table, key)
    if np.isnan(rows).any():
        raise InputError(
            f"The variant {wanted['variant_id'].iloc[np.isnan(rows).argmax()]} of {path} is not "
            "listed exactly once in the table of variants. Give the right table (variants=, "
            "--variants), with a unique ID for each variant."
        )
    return table.iloc[rows.astype(int)].reset_index(drop=True)


def _frequencies(variants: pd.DataFrame, genotypes: Genotypes) -> Floats:
    rows = _rows_of(variants, genotypes.variants, _SITE)
    found = np.flatnonzero(~np.isnan(rows))
    eaf, everyone = np.full(len(variants), np.nan), np.arange(len(genotypes.people))
    for part in np.array_split(found, 1 + len(found) * len(everyone) // 2**22):
        dosages = np.ma.masked_invalid(genotypes.reader.read(rows[part].astype(int), everyone))
        own = dosages.mean(axis=1, dtype=float).filled(np.nan) / 2
        counted = genotypes.variants["effect_allele"].iloc[rows[part].astype(int)].to_numpy()
        eaf[part] = np.where(counted == variants["effect_allele"].to_numpy()[part], own, 1 - own)
    return eaf


def _variant_table(
    path: Path, prefix: str, log: _Log, given: FilePath | pd.DataFrame | None
) -> tuple[pd.DataFrame, Path | None]:
    """The variants that the matrix is of or among, and their file if it is PLINK's."""
    if given is None:
        suffixes = _PLINK_TABLES[:: -1 if ".vcor" in path.name else 1]
        given = next(filter(Path.is_file, (Path(prefix + suffix) for suffix in suffixes)), None)
    if given is None and log.genotypes is not None:
        return _open_once(log.genotypes, stamp(log.genotypes)).variants, log.genotypes
    if given is None:
        raise InputError(
            f"{path} names no alleles. Put the .bim or .pvar file of its variants beside it, or "
            "give a table of them (variants=, --variants)."
        )
    if isinstance(given, pd.DataFrame) or not suffix_of(Path(given), _PLINK_TABLES):
        return read_matrix_variants(given), None
    return read_variants(Path(given)), Path(given).absolute()


def _signs(path: Path, variants: pd.DataFrame, log: _Log, table: Path | None, prefix: str) -> Any:
    """1 where the matrix counts the listed effect allele, and -1 where it counts the other."""
    options = log.options.keys()
    same_run = bool(options & _WRITING) and str(table) in [prefix + end for end in _PLINK_TABLES]
    recoded = bool(options & _RECODING) and not same_run
    if (not options and table is None) or (log.is_plink_1 and same_run):
        return 1
    if ("keep-allele-order" in options or log.ref_based) and not recoded:
        return 1
    autosomal = not variants["chrom"].isin(["X", "Y", "MT"]).any()
    if options and not recoded and autosomal and variants["eaf"].notna().all():
        return np.where(variants["eaf"] > 0.5, -1, 1)
    raise InputError(
        f"Nothing shows which allele {path} counts: by default PLINK counts the minor one, "
        "whatever the table of variants lists. Run it again with --keep-allele-order "
        "--make-just-bim (PLINK 1.9) or ref-based (PLINK 2), and keep its .log file beside the "
        "matrix. If that was done, say so (alleles_as_listed=True, --alleles-as-listed)."
    )


def open_plain(
    path: Path, variants: FilePath | pd.DataFrame | None, alleles_as_listed: bool
) -> list[LDMatrix]:
    """A matrix or table of pairs from PLINK, or any bare matrix with a table of its variants."""
    prefix = _ENDING.sub("", str(path), count=1)
    log = _read_log(Path(prefix + ".log"), str(path).removeprefix(prefix))
    if ".vcor2" in path.name or any(name.startswith("r2") for name in log.options):
        raise squared_error(path)
    table, table_file = _variant_table(path, prefix, log, variants)
    binary = path.suffix in (".bin", ".npy")
    load: Any = load_binary if binary else load_pairs if is_pair_table(path) else load_text
    ids = Path(str(path).removesuffix(".zst") + ".vars")
    if load is not load_pairs and ids.is_file():
        wanted = read_table(ids, header=False, text=True).set_axis(["variant_id"], axis=1)
        table = _pick(wanted, table, ["variant_id"], path)
    arguments = (path, stamp(path), log.ref_based if load is load_pairs else len(table))
    with reading(path):
        lower = load(*arguments)
    if load is load_pairs:
        table = _pick(lower.sites, table, _SITE, path)
    if table["effect_allele"].str.contains(",", regex=False).any():
        raise InputError(f"{path} holds multi-allelic variants. Use plink2 --max-alleles 2.")
    if "eaf" not in table:
        table = table.assign(eaf=_founders_frequencies(table, table_file, log))
    varies = _check_values(path, lower, len(table), vouched=bool(log.options))
    if load is load_pairs and "counted" in lower.sites:
        signs = np.where(lower.sites["counted"].str.upper() == table["effect_allele"], 1, -1)
    else:
        signs = np.ones(len(table), int)
        if not alleles_as_listed:
            signs[varies] = _signs(path, table[varies], log, table_file, prefix)
    read = partial(read_rows, load, arguments)
    return [LDMatrix(table.assign(sign=signs)[varies], read, (path,), lower.first)]


def _founders_frequencies(table: pd.DataFrame, table_file: Path | None, log: _Log) -> Any:
    """The frequencies that PLINK saw, if its genotypes are at hand and it used all their people."""
    files = [log.genotypes] if log.genotypes else genotype_files(table_file) if table_file else []
    if not files or not log.founders:
        return np.nan
    genotypes = _open_once(files[0], stamp(files[0]))
    return _frequencies(table, genotypes) if len(genotypes.people) == log.founders else np.nan


def _check_values(path: Path, lower: LowerRows, size: int, *, vouched: bool) -> Any:
    """Which variants vary: PLINK gives the others no LD, not even with themselves."""
    rows = np.arange(size)
    diagonal = lower.values[
        lower.offsets[:size] + rows - (0 if lower.first is None else lower.first)
    ]
    varies = ~np.isnan(diagonal)
    if not varies.any() or np.abs(diagonal[varies] - 1).max() > 0.01:
        raise InputError(f"{path} is not a correlation matrix: its diagonal is not 1.")
    corner = lower.take(rows[:1000])
    if not vouched and varies.sum() >= _SIGNS_EXPECTED_FROM and not (corner < 0).any():
        raise squared_error(path)
    return varies
