import base64
import io
import json
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from sklearn_gwas.cli import main
from sklearn_gwas.cli.output import Outcome, Run
from sklearn_gwas.io.plink import write_plink
from sklearn_gwas.plot import genome

ATTACK = '"><script src=x.js><'


class Page(HTMLParser):
    """A report as a browser reads it."""

    def __init__(self, folder):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += f"{data}\n"

    def pictures(self):
        start = "data:image/png;base64,"
        assert all(address.startswith(start) for address in self.addresses)
        return [Image.open(io.BytesIO(base64.b64decode(a[len(start) :]))) for a in self.addresses]


@pytest.fixture(scope="module")
def files(fits, tmp_path_factory):
    """Each variant, gene and trait has markup in its name."""
    folder, population = tmp_path_factory.mktemp("files"), fits.study.population
    ids = "<b>$" + population.variants["variant_id"] + '_{$"'
    people = pd.DataFrame({"person_id": [f"p{i}" for i in range(400)]})
    genotypes = population.genotypes(400, 1)
    write_plink(folder / "panel", population.variants.assign(variant_id=ids), people, genotypes)
    for name, table in {"first.tsv": fits.study.sumstats, f"{ATTACK}.tsv": fits.second}.items():
        table.assign(variant_id=ids).to_csv(folder / name, sep="\t", index=False, quoting=3)
    genes = fits.genes.assign(gene=[f"<b>$G{k}_{{$" for k in range(len(fits.genes))])
    genes.to_csv(folder / "genes.bed", sep="\t", header=False, index=False)
    values = genotypes[::400].sum(axis=0) + np.random.default_rng(0).normal(size=(2, 400))
    traits = pd.DataFrame({"IID": people["person_id"], "<b>$a_{$": values[0], "<i>": values[1]})
    traits.to_csv(folder / "traits.tsv", sep="\t", index=False)
    return folder


LD = ["--ld", "panel.bed", "--jobs", "1"]
COMMANDS = {
    "select": (["first.tsv", *LD, "--genes", "genes.bed", "--n-draws", "1"], 3, "<b>$G", "He Z."),
    "check": (["first.tsv", *LD], 1, "Kept ", "The panel fits"),
    "finemap": (["first.tsv", *LD], 4, "The locus of <b>$v", "Zhang W."),
    "genes": (["first.tsv", *LD, "--genes", "genes.bed", "--test", "skat"], 2, "<b>$G", "Svish"),
    "meta": (["first.tsv", f"{ATTACK}.tsv", "--independent"], 1, ATTACK, "He Z."),
    "correlate": (["panel.bed", "traits.tsv", "--n-splits", "2", "--jobs", "1"], 1, "<i>", "Mai"),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_writes_one_offline_page(command, files, tmp_path, monkeypatch):
    words, n_figures, *phrases = COMMANDS[command]
    monkeypatch.chdir(files)
    assert main([command, *words, "-o", str(tmp_path)]) == 0
    page = Page(tmp_path)
    assert not {"b", "i", "script", "link"} & set(page.tags)
    assert all(phrase in page.text for phrase in [*phrases, "scikit-learn 1.", words[0]])
    assert len(page.pictures()) == n_figures
    for picture in page.pictures():
        ink = np.asarray(picture.convert("L")) < 200
        assert ink.any() and not (ink[[0, -1]].any() or ink[:, [0, -1]].any())  # no label is cut
    assert "report.html" in json.loads((tmp_path / "run.json").read_text())["files"]


def write(folder, model=None, table=None, **more):
    table = model.select() if table is None else table
    outcome = Outcome([ATTACK], {"selected.tsv": table}, [model] if model else [], **more)
    Run("select", {"out": folder, "note": ATTACK}).write(outcome, folder)
    return Page(folder)


def test_a_long_table_shows_its_strongest_rows_as_text(tmp_path):
    table = pd.DataFrame({ATTACK: [f"=v{k};" for k in range(5_000)], "w": np.arange(5_000.0)})
    page = write(tmp_path, table=table)
    assert "5,000 rows; here the 100 with the largest w" in page.text
    assert "=v4900;" in page.text and "=v4899;" not in page.text
    assert page.text.count(ATTACK) == 3 and "script" not in page.tags
    assert (tmp_path / "selected.tsv").read_text().splitlines()[1].startswith("'=v0")


def test_no_findings_still_give_a_figure(fits, tmp_path):
    assert len(write(tmp_path, fits.knockoffs, fits.knockoffs.select(1e-6)).pictures()) == 1


def test_without_matplotlib_the_page_says_how_to_get_figures(fits, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    page = write(tmp_path, fits.knockoffs, studies={"trait": fits.data})
    assert 'pip install ".[plot]"' in page.text and not page.pictures()
    assert fits.knockoffs.select()["variant_id"].iloc[0] in page.text


def test_the_report_imports_without_matplotlib():
    code = "import sys, sklearn_gwas.plot.report; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_figure_that_fails_costs_no_result(fits, tmp_path, monkeypatch):
    monkeypatch.setattr(genome, "manhattan", lambda *_, ax: 1 / 0)
    with pytest.warns(RuntimeWarning, match="could not be drawn"):
        page = write(tmp_path, fits.knockoffs)
    assert "ZeroDivisionError" in page.text and len(page.pictures()) == 1
    assert (tmp_path / "selected.tsv").exists()
