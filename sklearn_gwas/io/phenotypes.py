"""Tables of traits, covariates and groups, lined up with the people of a genotype file."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import FilePath, Floats
from sklearn_gwas.core.errors import DataWarning, InputError
from sklearn_gwas.io.cells import MISSING, as_text, to_numbers
from sklearn_gwas.io.layout import find_layout, header_key
from sklearn_gwas.io.people import find_people, read_people

_PLINK_MISSING = -9
_PEDIGREE = ("SID", "PAT", "MAT", "MISSING")
_STATUS = dict.fromkeys(["case", "yes", "y", "true", "affected", "resistant", "r"], 1.0)
_STATUS |= dict.fromkeys(["control", "no", "n", "false", "unaffected", "susceptible", "s"], 0.0)


def read_traits(
    path: FilePath,
    people: pd.DataFrame,
    names: Sequence[str] | None = None,
    missing: Sequence[str | float] | None = None,
) -> pd.DataFrame:
    """The traits of ``people``, one row each, with NaN where unmeasured.

    ``missing`` lists the codes for a missing value, beyond ``NA`` and the like. Without it they
    are PLINK's, and a column in which such a code could be a real value is refused.
    """
    table, decimal = _read(path, people, missing)
    columns = _choose(table, names, path) if names else _without(table, (*_PEDIGREE, "SEX"))
    traits = {}
    for name in columns:
        values = _numbers(table[name], decimal, path)
        words = table[name][table[name] != str(_PLINK_MISSING)].dropna()
        if values is None:
            values = _status(words, table.index, path)
        if values is not None:
            values = _mask_codes(values, missing, name, path)
            traits[name] = _mask_unknown_status(values, missing, name, path)
        elif names:
            raise InputError(
                f"Column {name} of {path} is text, such as {words.iloc[0]!r}. A trait needs "
                "numbers, or case and control."
            )
    if text := [name for name in columns if name not in traits]:
        message = f"These columns of {path} are text, not traits: {', '.join(text)}."
        warnings.warn(message, DataWarning, stacklevel=2)
    if not any(np.isfinite(values).any() for values in traits.values()):
        raise InputError(f"{path} has no trait values for the genotyped people.")
    return pd.DataFrame(traits)


def read_covariates(
    path: FilePath, people: pd.DataFrame, missing: Sequence[str | float] | None = None
) -> pd.DataFrame:
    """The covariates of ``people``: numbers, or text for categories."""
    table, decimal = _read(path, people, missing)
    table = table[_without(table, _PEDIGREE)]
    if table.empty:
        raise InputError(f"{path} has no covariates after the people's IDs.")
    for name in table:
        if (values := _numbers(table[name], decimal, path)) is None:
            table[name] = table[name].mask(table[name] == str(_PLINK_MISSING))
        else:
            table[name] = _mask_codes(values, missing, name, path)
    return table


def read_groups(path: FilePath, people: pd.DataFrame) -> pd.Series:
    """The label of each of ``people``, from a table with one column beside the IDs."""
    table, _ = _read(path, people, [_PLINK_MISSING])
    if table.shape[1] != 1:
        raise InputError(
            f"{path} needs one column of group labels beside the IDs; it has {table.shape[1]}. "
            "Give it a header such as: IID group"
        )
    return table.iloc[:, 0]


def _read(
    path: FilePath, people: pd.DataFrame, missing: Sequence[str | float] | None
) -> tuple[pd.DataFrame, str]:
    """The columns other than IDs, as text in the order of ``people``, and their decimal mark."""
    table = read_people(path)
    table = table.reindex(find_people(people, table, path)).reset_index(drop=True)
    table = table.drop(columns=["family_id", "person_id"], errors="ignore")
    if not all(isinstance(name, str) for name in table):
        table = table.iloc[:, 3:] if ".fam" in Path(path).suffixes else table  # parents and sex
        table.columns = [f"PHENO{number + 1}" for number in range(table.shape[1])]
    codes = [*MISSING, *(str(code) for code in missing or () if _number(code) != 0)]
    return table.mask(table.isin(codes)), find_layout(path, header=None, look_for=["IID"]).decimal


def _without(table: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    return [name for name in table if header_key(name) not in keys]


def _choose(table: pd.DataFrame, names: Sequence[str], path: FilePath) -> list[str]:
    by_key = {header_key(name): name for name in table}
    chosen = [name if name in table else by_key.get(header_key(name), "") for name in names]
    if "" in chosen:
        raise InputError(
            f"{path} has no column {names[chosen.index('')]}. It has: "
            f"{', '.join(table.columns[:30])}{', ...' if table.shape[1] > 30 else ''}"
        )
    return list(dict.fromkeys(chosen))


def _numbers(cells: pd.Series, decimal: str, path: FilePath) -> Floats | None:
    """The column as floats, or None if it is mostly text."""
    # A column with no gaps already has decimal points.
    decimal = decimal if cells.str.contains(",", regex=False).any() else "."
    values = to_numbers(as_text(cells), decimal)
    odd = cells.notna().to_numpy() & ~np.isfinite(values)
    counted = cells.notna() & (cells != str(_PLINK_MISSING))
    if not odd.any():
        return values
    if 2 * odd.sum() > counted.sum():
        return None
    raise InputError(
        f"Column {cells.name} of {path} holds {cells[odd].iloc[0]!r} among its numbers. Write NA "
        "for a missing value, or list the code under missing. A header must name the IDs IID."
    )


def _status(words: pd.Series, rows: pd.Index, path: FilePath) -> Floats | None:
    """Words such as case and control as 1 and 0, or None for other text."""
    status = words.str.lower().map(_STATUS)
    if status.notna().all():
        return status.reindex(rows).to_numpy(float)
    if status.nunique() == 2 and status.notna().mean() > 0.5:
        raise InputError(
            f"Column {words.name} of {path} holds {words[status.isna()].iloc[0]!r} among its "
            "cases and controls. Correct it, write NA, or list the code under missing."
        )
    return None


def _number(code: str | float) -> float:
    return float(pd.to_numeric(code, errors="coerce"))


def _mask_codes(
    values: Floats, missing: Sequence[str | float] | None, name: str, path: FilePath
) -> Floats:
    codes = [_PLINK_MISSING] if missing is None else [_number(code) for code in missing]
    coded = np.isin(values, codes) & (values != 0)
    if missing is None and coded.any() and (np.abs(values[~coded] - _PLINK_MISSING) <= 1).any():
        raise InputError(
            f"Column {name} of {path} holds -9, PLINK's code for a missing value, among values "
            "like it. Say which it is: --missing=-9, or --missing=NA if it is a real value."
        )
    return np.where(coded, np.nan, values)


def _mask_unknown_status(
    values: Floats, missing: Sequence[str | float] | None, name: str, path: FilePath
) -> Floats:
    """PLINK writes a disease as 1 for a control, 2 for a case and 0 for unknown."""
    levels = set(values[~np.isnan(values)])
    own_table = bool({".fam", ".psam"} & set(Path(path).suffixes))
    if levels != {0, 1, 2} and not (own_table and levels == {0}):
        return values
    if missing is None and not own_table:
        raise InputError(
            f"Column {name} of {path} holds 0, 1 and 2. Say which they are: --missing=0 "
            "--missing=-9 for PLINK's unknown, control and case, or --missing=-9 for counts."
        )
    unknown = missing is None or 0 in map(_number, missing)
    return np.where(unknown & (values == 0), np.nan, values)
