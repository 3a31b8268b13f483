"""Read GWAS summary statistics."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sklearn_gwas.core.arrays import FilePath, Floats, Mask
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.cells import (
    allele_name,
    as_text,
    chrom_name,
    encode,
    rename_cells,
    to_numbers,
    whole_numbers,
)
from sklearn_gwas.io.layout import Layout, find_layout, header_key
from sklearn_gwas.io.sumstats.dialects import COMMON_NAMES, MAIN_TESTS, VCF_FIELDS
from sklearn_gwas.io.sumstats.gwas_vcf import unpack_sample
from sklearn_gwas.io.sumstats.recognition import (
    HEADER_NAMES,
    LOCUS,
    Overrides,
    Recognised,
    how_to_name,
    recognise,
    sample_cells,
)
from sklearn_gwas.io.sumstats.sample_size import given_size, header_size, row_sizes
from sklearn_gwas.io.sumstats.zscores import (
    check_statistics,
    fill_gaps,
    log_of_p,
    restore_capped,
    z_scores,
)
from sklearn_gwas.io.tables import read_batches, read_table

_ALWAYS = ("variant_id", "chrom", "pos", "effect_allele", "other_allele", "z", "n")
_IF_PRESENT = ("beta", "se", "eaf", "info")
_TEXT_ROLES = {"variant_id", "chrom", "effect_allele", "other_allele", "test"}
_NUMERIC_ROLES = set(COMMON_NAMES) - _TEXT_ROLES - {"p", "sign"}
_COUNT_ROLES = {"pos", "n", "n_cases", "n_controls"}


def read_sumstats(
    path: FilePath,
    *,
    n: float | None = None,
    n_cases: float | None = None,
    n_controls: float | None = None,
    columns: Overrides | None = None,
    test: str | None = None,
    alleles: FilePath | None = None,
) -> pd.DataFrame:
    """Read summary statistics as a GWAS tool wrote them, or from an ordinary table.

    Covariate rows, failed tests, rows without a statistic and repeated rows are left out.

    Parameters
    ----------
    path : path
        A text file, plain or compressed.
    n : float, optional
        The sample size of every variant, in place of the file's.
    n_cases, n_controls : float, optional
        In place of ``n``, which becomes ``4 / (1 / n_cases + 1 / n_controls)``.
    columns : dict, optional
        The file's column for a role, as in ``{"effect_allele": "A2"}``, or None to ignore a
        role. The roles are ``variant_id, chrom, pos, effect_allele, other_allele, z, t, beta,
        odds_ratio, se, chisq, p, log10_p, ln_p, sign, n, n_eff, half_n_eff, n_cases, n_controls,
        eaf, other_af, info, test`` and, for the trait of a GWAS-VCF, ``sample``.
    test : str, optional
        The rows to keep by their ``TEST`` column; by default the additive test.
    alleles : path, optional
        For a file without alleles, such as PLINK's ``.qassoc``: the ``.frq`` file of the same
        people, or the ``.bim`` of a run with ``--keep-allele-order``. Its A1 is the effect allele.

    Returns
    -------
    DataFrame
        ``variant_id, chrom, pos, effect_allele, other_allele, z, n``, empty where the file lacks
        them, then those of ``beta, se, eaf, info`` that it has. Rows keep the file's order.
        ``attrs`` has the ``format``, the ``effect_allele`` column, all ``columns`` used, the
        file's ``n_rows``, the rows ``left_out`` by reason, and the same in words as ``notes``.

    Raises
    ------
    InputError
        If the file cannot be read, or its meaning is ambiguous.
    """
    size = given_size(n, n_cases, n_controls)
    if not isinstance(columns, Mapping | None):
        raise InputError(f'columns must be a dict, such as {{"z": "STAT"}}; got {columns!r}.')
    overrides = dict(columns or {})
    layout = find_layout(path, look_for=HEADER_NAMES | {str(v) for v in overrides.values() if v})
    reader = _Reader(layout, recognise(layout, overrides), overrides, size, test)
    frame = reader.read()
    if alleles is not None:
        frame = _join_alleles(frame, Path(alleles))
        reader.names["effect_allele"] = f"A1 of {Path(alleles).name}"
    frame.attrs = reader.describe()
    return frame


class _Columns:
    """Columns that grow in place: joining batches at the end would hold the table twice."""

    def __init__(self) -> None:
        self.size = 0
        self.texts: dict[str, list[pa.Array]] = defaultdict(list)
        self.numbers: dict[str, bytearray] = defaultdict(bytearray)  # those that have a value

    def extend(self, batch: dict[str, Any]) -> None:
        for name, values in batch.items():
            if isinstance(values, pa.Array):
                self.texts[name].append(values)
            elif not np.isnan(values).all():
                self._filled(name).extend(np.ascontiguousarray(values, float).data)
        self.size += len(batch["z"])

    def pop(self, name: str) -> Any:
        if name in self.texts:
            return pa.chunked_array(self.texts.pop(name)).to_pandas()
        values = np.frombuffer(self._filled(name))
        del self.numbers[name]
        return values

    def _filled(self, name: str) -> bytearray:
        column = self.numbers[name]
        column.extend(np.full(self.size - len(column) // 8, np.nan).data)
        return column


class _Reader:
    """Turns batches of cells into the standard columns, and counts what it leaves out."""

    def __init__(
        self,
        layout: Layout,
        found: Recognised,
        overrides: Overrides,
        size: float | None,
        test: str | None,
    ) -> None:
        self.layout, self.found, self.size = layout, found, size
        self.ignored = {role for role, name in overrides.items() if not name}
        self.names = {role: layout.names[j] for role, j in found.columns.items()}
        if found.dialect.alleles_in_id:
            self.names.setdefault("effect_allele", self.names.get("locus", ""))
        self.whole_study = np.nan if "n" in overrides else header_size(layout, found)
        self.test = _choose_test(layout, found, test)
        self.left_out: Counter[str] = Counter()
        self.n_rows = self.n_overruled = 0

    def read(self) -> pd.DataFrame:
        columns = self.found.columns
        text = {j for role, j in columns.items() if role not in _NUMERIC_ROLES}
        used = sorted({*columns.values(), *self.found.failures})
        collected = _Columns()
        for table in read_batches(self.layout, used, numeric=set(columns.values()) - text):
            collected.extend(self._convert(table))
        if not collected.size:
            raise InputError(
                f"None of the {self.n_rows:,} rows of {self.layout.path} is usable "
                f"({counts_in_words(self.left_out)}). The columns were read as {self.names}; "
                f"correct one with {how_to_name('ROLE')}."
            )
        present = [name for name in _IF_PRESENT if name in collected.numbers]
        whole = {name: collected.pop(name) for name in (*_ALWAYS, *present)}
        if "overruled" in collected.numbers:
            rows = np.flatnonzero(collected.pop("overruled") == 1)
            wald = whole["beta"][rows] / whole["se"][rows]
            whole["z"][rows] = restore_capped(whole["z"][rows], wald)
            self.n_overruled = int(np.sum(whole["z"][rows] != wald))
        whole["pos"] = whole_numbers(whole["pos"])
        frame = pd.DataFrame(whole, copy=False)
        del whole
        return self._without_repeats(frame)

    def _convert(self, table: pa.Table) -> dict[str, Any]:
        cells = {role: table[str(j)] for role, j in self.found.columns.items()}
        if "vcf_format" in cells:
            fields = {k: v for k, v in unpack_sample(cells).items() if k not in self.ignored}
            self.names |= {role: key for key, role in VCF_FIELDS.items() if role in fields}
            cells |= fields
        values = self._numbers(cells)
        reasons = self._reasons(table)
        if not self.n_rows:
            own = np.flatnonzero(~np.any([np.zeros(len(table)), *reasons.values()], axis=0))
            first = {role: column[own[:20_000]] for role, column in values.items()}
            check_statistics(first, self.names, self.layout.path)
        self.n_rows += len(table)
        empty = np.broadcast_to(np.nan, len(table))
        values.setdefault("pos", empty)
        statistics, overruled = z_scores(values)
        size = self.size
        eaf = fill_gaps(values.get("eaf"), 1 - values.get("other_af", empty))
        batch = {
            **self._identity(cells, values["pos"]),
            "n": row_sizes(values, self.found, self.whole_study)
            if size is None
            else np.full(len(table), size),
            **statistics,
            "eaf": np.where((eaf >= 0) & (eaf <= 1), eaf, np.nan),
            "info": values.get("info", empty),
            "overruled": np.where(overruled, 1.0, np.nan),
        }
        reasons["no usable statistic"] = np.isnan(batch["z"])
        keep = np.ones(len(table), bool)
        for reason, mask in reasons.items():
            self.left_out[reason] += int(np.count_nonzero(keep & mask))
            keep &= ~mask
        if keep.all():
            return batch
        return {
            k: v[keep] if isinstance(v, np.ndarray) else v.filter(keep) for k, v in batch.items()
        }

    def _numbers(self, cells: dict[str, Any]) -> dict[str, Floats]:
        decimal = self.layout.decimal
        values = {
            role: np.require(to_numbers(column, decimal, whole=role in _COUNT_ROLES), None, "W")
            for role, column in cells.items()
            if role in _NUMERIC_ROLES
        }
        for role in set(values) - {"pos"} if "locus" in cells else values:
            self._refuse_misspelt(role, cells[role], values[role])
        if "p" in cells:
            values["p"] = log_of_p(cells["p"], decimal)
        if "sign" in cells:
            signs = rename_cells(cells["sign"], lambda text: {"+": "1", "-": "-1"}.get(text, text))
            values["sign"] = to_numbers(signs, decimal)
        return values

    def _refuse_misspelt(self, role: str, cells: Any, values: Floats) -> None:
        """A stray cell is a missing value, but many, such as ``(0.5)``, would bias what is left."""
        if pa.types.is_floating(cells.type):
            return
        unread = cells.filter(np.isnan(values))
        unread = unread.filter(pc.match_substring_regex(unread, r"^[^#]*\d"))
        if len(unread) > max(0.05 * len(values), 2):
            raise InputError(
                f"Column {self.names[role]} of {self.layout.path} has cells that are not numbers, "
                f"such as {unread[0].as_py()[:40]!r}. Write numbers as in -1.5e-3, or ignore the "
                f"column with {how_to_name(role, None)}."
            )

    def _reasons(self, table: pa.Table) -> dict[str, Mask]:
        """The rows that the file itself marks as no result for the variant."""
        reasons = {}
        if self.test is not None:
            tests = table[str(self.found.columns["test"])]
            reasons["covariate or other test"] = ~_matches(tests, re.escape(self.test))
        if marks := [_matches(table[str(j)], bad) for j, bad in self.found.failures.items()]:
            reasons["marked as failed"] = np.any(marks, axis=0)
        return reasons

    def _identity(self, cells: dict[str, Any], pos: Floats) -> dict[str, Any]:
        """The ID, position and alleles of each row."""
        dialect, nothing = self.found.dialect, pa.nulls(len(pos), pa.large_string())
        if "locus" in cells:
            parts = pc.extract_regex(cells["locus"], LOCUS)
            pos = fill_gaps(pos, to_numbers(pc.struct_field(parts, "pos")))
            inside = {"chrom": "chrom"}
            if dialect.alleles_in_id:
                inside |= {"effect_allele": "effect", "other_allele": "other"}
            cells = {role: pc.struct_field(parts, part) for role, part in inside.items()} | cells
        effect, other = (
            rename_cells(cells.get(role, nothing), allele_name)
            for role in ("effect_allele", "other_allele")
        )
        if "allele_a" in cells:
            a, b = (rename_cells(cells[role], allele_name) for role in ("allele_a", "allele_b"))
            other = pc.if_else(pc.equal(effect, a), b, a)
        ids = as_text(cells.get("variant_id", nothing))
        if "second_id" in cells and ids.null_count:
            ids = pc.coalesce(ids, as_text(cells["second_id"]))
        return {
            "variant_id": ids,
            "chrom": rename_cells(
                cells.get("chrom", nothing), lambda c: chrom_name(dialect.chromosomes.get(c, c))
            ),
            "pos": np.where(pos >= 0, pos, np.nan),
            "effect_allele": effect,
            "other_allele": other,
        }

    def _without_repeats(self, frame: pd.DataFrame) -> pd.DataFrame:
        # Sorting a checksum of two numbers finds the few suspects without hashing any text.
        checksum = frame["pos"].to_numpy(np.int64, na_value=0) * 0x1E3779B97F4A7C15
        checksum ^= (frame["z"].to_numpy() + 0.0).view(np.int64)
        ordered = np.sort(checksum)
        twice = ordered[1:][ordered[1:] == ordered[:-1]]
        del ordered
        if not twice.size:
            return frame
        suspects = frame[pd.Series(checksum, copy=False).isin(twice)]
        keep = np.ones(len(frame), bool)
        keep[suspects.index[suspects.duplicated()]] = False
        self.left_out["repeated row"] = int(np.count_nonzero(~keep))
        if not keep.all():
            # One column at a time, so that the table is never held twice.
            kept = {name: frame.pop(name).array[keep] for name in list(frame.columns)}
            return pd.DataFrame(kept, copy=False)
        return frame

    def describe(self) -> dict[str, Any]:
        left_out, effect = dict(+self.left_out), self.names.get("effect_allele")
        allele = f"the effect allele is in column {effect}" if effect else "it has no alleles"
        notes = [f"Read {self.layout.path.name} (format: {self.found.dialect.name}); {allele}."]
        if left_out:
            notes.append(f"Of its {self.n_rows:,} rows, left out: {counts_in_words(left_out)}.")
        if self.test is not None and self.test.upper() != MAIN_TESTS[0]:
            notes.append(f"The rows are those of the test {self.test}.")
        if self.n_overruled:
            notes.append(
                f"For {self.n_overruled:,} variants the p-value disagrees with beta/SE, "
                "and z follows the p-value."
            )
        return {
            "format": self.found.dialect.name,
            "effect_allele": effect,
            "columns": {k: v for k, v in self.names.items() if k in COMMON_NAMES or k == "sample"},
            "n_rows": self.n_rows,
            "left_out": left_out,
            "notes": notes,
        }


def counts_in_words(counts: Mapping[str, int]) -> str:
    """Counts by reason, for a message."""
    return "; ".join(f"{reason}: {count:,}" for reason, count in counts.items() if count)


def _matches(cells: Any, pattern: str) -> Mask:
    codes, texts = encode(cells, str)
    return np.array([bool(t and re.fullmatch(pattern, t, re.IGNORECASE)) for t in texts])[codes]


def _choose_test(layout: Layout, found: Recognised, test: str | None) -> str | None:
    """The value of the TEST column on the rows to keep."""
    if "test" not in found.columns:
        if test is not None:
            raise InputError(f"test={test!r} was given, but {layout.path} has no TEST column.")
        return None
    seen = sorted({cell.upper() for cell in sample_cells(layout, found.columns["test"])})
    test = test or next((name for name in MAIN_TESTS if name in seen), None)
    if test is None and len(seen) > 1:
        raise InputError(
            f"{layout.path} holds several tests, none of them additive: {', '.join(seen[:20])}. "
            "Choose one (test=, --test-rows), or keep every row with "
            f"{how_to_name('test', None)}."
        )
    return test


def _join_alleles(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    if ".bim" in path.suffixes:
        table = read_table(path, header=False, text=True)
        table = table.rename(columns={1: "SNP", 4: "A1", 5: "A2"})
    else:
        table = read_table(path, look_for=["SNP", "A1", "A2"], text=True).rename(columns=header_key)
    if not {"SNP", "A1", "A2"} <= set(table.columns):
        raise InputError(f"{path} must be a .bim file, or have the columns SNP, A1 and A2.")
    table = table.dropna(subset="SNP").drop_duplicates("SNP", keep=False).set_index("SNP")
    found = table.reindex(frame["variant_id"])
    return frame.assign(
        effect_allele=rename_cells(found["A1"], allele_name).to_pandas(),
        other_allele=rename_cells(found["A2"], allele_name).to_pandas(),
    )
