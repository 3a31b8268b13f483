"""The manual's examples run, and its API page and notebooks are in order."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sklearn_gwas as sg
from sklearn_gwas.io.plink import write_plink
from sklearn_gwas.io.writing import write_table

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def read(path):
    return path.read_text(encoding="utf-8")


PAGES = [
    p for p in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]) if EXAMPLE.search(read(p))
]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The files that the examples open, and the names that they take as given."""
    folder = tmp_path_factory.mktemp("study")
    population = sg.datasets.make_population(3_000, random_state=0)
    table = sg.datasets.make_study(population, n_causal=25, random_state=0).sumstats
    se = 1 / np.sqrt(2 * table["n"] * table["eaf"] * (1 - table["eaf"]))
    write_table(table.assign(beta=table["z"] * se, se=se), folder / "trait.tsv.gz")
    people = pd.DataFrame({"person_id": [f"p{i}" for i in range(500)]})
    write_plink(folder / "panel", population.variants, people, population.genotypes(500, 1))
    files = list(folder.iterdir())
    panel = sg.LDPanel.from_genotypes(folder / "panel.bed")
    data = sg.SummaryData(sg.read_sumstats(folder / "trait.tsv.gz"), panel)
    return files, {"sg": sg, "np": np, "panel": panel, "data": data}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, study, tmp_path, monkeypatch):
    files, given = study
    for file in files:
        (tmp_path / file.name).write_bytes(file.read_bytes())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    text, names = read(page), given | {"__name__": "__main__"}
    for example in EXAMPLE.finditer(text):
        above = "\n" * text.count("\n", 0, example.start(1))  # so a traceback has the page's lines
        exec(compile(above + example[1], page, "exec"), names)


def test_the_api_page_has_every_public_name():
    listed = re.findall(r":: sklearn_gwas\.(\w+)$", read(ROOT / "docs/api.md"), re.MULTILINE)
    assert sorted(listed) == sorted(dir(sg))


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_is_stored_without_outputs(path):
    assert not any(cell.get("outputs") for cell in json.loads(read(path))["cells"])
