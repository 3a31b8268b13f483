"""Draw docs/images/height.png: the real height analysis, with the command line's defaults."""

from timing import ROOT, SHARED

import sklearn_gwas as sg
from sklearn_gwas.cli.options import SEED


def main():
    panel = sg.LDPanel.from_genotypes(SHARED / "data" / "1000G_eur_chr22.bed")
    data = sg.SummaryData(sg.read_sumstats(SHARED / "data" / "ukb_height_chr22.fastGWA.gz"), panel)
    model = sg.CITLasso(random_state=SEED).fit(data)
    selected = model.select()
    sg.plot.manhattan(model, selected).figure.savefig(ROOT / "docs/images/height.png", dpi=150)
    print(f"{len(selected)} variants in {selected['locus'].nunique()} loci")


if __name__ == "__main__":
    main()
