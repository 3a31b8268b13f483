"""Regions as people type them."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from sklearn_gwas.core.arrays import Mask
from sklearn_gwas.core.errors import InputError

_NUMBER = r"(\d+(?:\.\d+)?(?:E\d+)?)(KB|MB)?"
_REGION = re.compile(rf"(?:CHR)?([\w.]+?)(?::{_NUMBER}(?:-|–|\.\.){_NUMBER})?")
_UNITS = {"KB": 1e3, "MB": 1e6, None: 1.0}
_PLINK_NAMES = {"23": "X", "24": "Y", "M": "MT"}


def in_regions(variants: pd.DataFrame, regions: str | Iterable[str]) -> Mask:
    """Which variants lie in any region such as ``"6:25000000-34000000"``, ends included."""
    inside = np.zeros(len(variants), bool)
    for text in [regions] if isinstance(regions, str) else regions:
        parts = _REGION.fullmatch(re.sub(r"[\s,]", "", str(text)).upper())
        if parts is None:
            raise InputError(f"A region looks like 22:30000000-31000000, or 22; got {text!r}.")
        if variants["pos"].isna().all():
            raise InputError("The variants have no positions, so no region can be found.")
        chrom, start, start_unit, end, end_unit = parts.groups()
        names = {name: name.upper() for name in variants["chrom"].dropna().unique()}
        chrom = chrom if chrom in names.values() else _PLINK_NAMES.get(chrom, chrom)
        here = variants["chrom"].isin([name for name in names if names[name] == chrom]).to_numpy()
        if start is not None:
            low = round(float(start) * _UNITS[start_unit or end_unit])
            high = round(float(end) * _UNITS[end_unit])
            if low > high:
                raise InputError(f"The region {text} ends before it starts.")
            here = here & variants["pos"].between(low, high).to_numpy(bool, na_value=False)
        inside |= here
    return inside
