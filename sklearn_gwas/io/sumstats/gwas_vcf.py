"""The statistics inside the sample column of a GWAS-VCF."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sklearn_gwas.io.cells import as_text, encode
from sklearn_gwas.io.sumstats.dialects import VCF_FIELDS


def unpack_sample(cells: dict[str, Any]) -> dict[str, Any]:
    """A column of text for each role that the FORMAT column lists."""
    codes, formats = encode(cells["vcf_format"], str.upper)
    roles = [[VCF_FIELDS.get(key) for key in (text or "").split(":")] for text in formats]
    fields = pc.split_pattern(as_text(cells["sample"]).fill_null("."), ":")
    offsets = fields.offsets.to_numpy()
    unpacked = {}
    for role in {role for listed in roles for role in listed if role}:
        place = np.array([listed.index(role) if role in listed else -1 for listed in roles])[codes]
        absent = (place < 0) | (place >= np.diff(offsets))  # trailing fields may be left off
        text = fields.values.take(pa.array(offsets[:-1] + place, mask=absent))
        unpacked[role] = pc.if_else(pc.equal(text, "."), None, text)
    if "vcf_info" in cells:
        found = pc.extract_regex(cells["vcf_info"], r"(?:^|;)RSID=(?P<id>[^;]+)")
        unpacked["second_id"] = pc.struct_field(found, "id")
    return unpacked


def header_counts(preamble: list[str], trait: str) -> tuple[float, float]:
    """The trait's numbers of cases and controls in its ``##SAMPLE`` line; 0 if absent."""
    for line in preamble:
        facts = dict(re.findall(r"(\w+)=([^,>]*)", line.removeprefix("##SAMPLE=")))
        if line.startswith("##SAMPLE=") and facts.get("ID") == trait:
            texts = [facts.get(key, "") for key in ("TotalCases", "TotalControls")]
            cases, controls = (float(t) if re.fullmatch(r"\d+\.?\d*", t) else 0 for t in texts)
            return cases, controls
    return 0, 0
