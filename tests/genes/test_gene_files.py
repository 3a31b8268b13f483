import gzip

import numpy as np
import pandas as pd
import pytest

from sklearn_gwas.core.errors import DataWarning, InputError
from sklearn_gwas.genes.builds import check_same_genome
from sklearn_gwas.genes.naming import link_sets, nearest_genes
from sklearn_gwas.io.genes import read_genes, read_variant_genes

EXPECTED = [["A,1", "1", 1001, 2000], ["B", "X", 5001, 9000]]
GTF_GENE = (
    'chr1\th\tgene\t1001\t2000\t.\t+\t.\tgene_id "G1"; gene_name "A,1"; gene_type "lncRNA";\n'
)
FILES = {
    "gtf": "##description\n"
    + GTF_GENE
    + 'chr1\th\texon\t1001\t1100\t.\t+\t.\tgene_id "G1"; gene_name "A,1"; level 2;\n'
    'chrX\th\tgene\t5001\t9000\t.\t-\t.\tgene_id "B"; gene_biotype "protein_coding";\n',
    "gtf without gene rows": '1\th\texon\t1001\t1100\t.\t+\t.\tgene_id "A,1";\n'
    '1\th\texon\t1900\t2000\t.\t+\t.\tgene_id "A,1";\n'
    'X\th\tCDS\t5001\t9000\t.\t-\t0\tgene_id "B";\n',
    "gff3": "##gff-version 3\nNC_000001.11\tr\tregion\t1\t99999\t.\t+\t.\tID=c;Name=1\n"
    "NC_000001.11\tr\tgene\t1001\t2000\t.\t+\t.\tID=gene-A;Name=A%2C1;description=a b\n###\n"
    "NC_000001.11\tr\tmRNA\t1001\t1500\t.\t+\t.\tID=t;Parent=gene-A;Name=A-201\n"
    "NC_000023.11\tr\tncRNA_gene\t5001\t9000\t.\t-\t.\tID=gene:B;gene_id=B\n##FASTA\n>1 x\nACGT\n",
    "bed": 'track name="genes"\nchr1\t1000\t2000\tA,1\t0\t+\nchrX\t5000\t9000\tB\t0\t-\n',
    "magma": "79501\t1\t1001\t2000\t+\tA,1\n148398\t23\t5001\t9000\t-\tB\n",
    "refflat": "A,1\tNM_1\tchr1\t+\t1000\t1800\t1000\t1800\t1\t1000,\t1800,\n"
    "B\tNM_3\tchrX\t-\t5000\t9000\t5000\t9000\t2\t5000,8000,\t6000,9000,\n"
    "A,1\tNM_2\tchr1\t+\t1200\t2000\t1200\t2000\t1\t1200,\t2000,\n",
    "table": "My genes\n\nCHR;Start;Stop;Symbol\n1;1001;2000;A,1\n;;;\nx;5001;9000;B\n",
    "named bed": "#chrom\tchromStart\tchromEnd\tname\n1\t1000\t2000\tA,1\nX\t5000\t9000\tB\n",
}


def write(folder, text, name="genes.txt"):
    (folder / name).write_text(text)
    return folder / name


def table(*rows):
    return pd.DataFrame(rows, columns=["gene", "chrom", "start", "end"])


@pytest.mark.parametrize("kind", FILES)
def test_every_format_gives_the_same_coordinates(kind, tmp_path):
    packed = tmp_path / "genes.gz"
    packed.write_bytes(gzip.compress(FILES[kind].replace("\n", "\r\n").encode()))
    for path in (write(tmp_path, FILES[kind]), packed):
        genes = read_genes(path)
        assert list(genes) == ["gene", "chrom", "start", "end"]
        assert genes.to_numpy().tolist() == EXPECTED


def test_names_types_and_separate_copies(tmp_path):
    assert read_genes(write(tmp_path, "1\t0\t10\n"))["gene"].tolist() == ["1:1-10"]
    assert len(read_genes(write(tmp_path, "1\t0\t10\tY\n1\t900\t950\tY\n"))) == 2
    path = write(tmp_path, FILES["gtf"])
    assert read_genes(path, gene_type="protein_coding")["gene"].tolist() == ["B"]
    with pytest.raises(InputError, match="Its types: lncRNA"):
        read_genes(path, gene_type="coding")


def test_an_ambiguous_file_needs_its_format(tmp_path):
    text = "1\t2\t300\t400\n"
    with pytest.raises(InputError, match="bed or as magma"):
        read_genes(write(tmp_path, text))
    assert read_genes(write(tmp_path, text), format="magma")["start"][0] == 300
    assert read_genes(write(tmp_path, text, "genes.bed"))["start"][0] == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GTF_GENE + "chr1\th\tgene\t30", "Line 2 .* truncated"),
        ("1\t5\t9\tA\n1\t5\t9\tB\n1\t90\t50\tC\n", "Gene 3 .* start first"),
        ("gene\tchrom\tstart\nA\t1\t5\n", "no end column"),
        ("a\tb\nc\td\n", "not a gene file"),
        ("", "empty"),
    ],
)
def test_bad_gene_files(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_genes(write(tmp_path, text))


def test_nearest_genes_against_all_pairs():
    rng = np.random.default_rng(0)
    start, length = rng.integers(1, 10_000, 30), rng.permutation(600)[:30]
    genes = table(*[(f"g{i}", "chr2", s, s + length[i]) for i, s in enumerate(start)])
    positions = rng.integers(1, 12_000, 300)
    found = nearest_genes(pd.DataFrame({"chrom": 2, "pos": positions}, index=positions), genes)
    away = np.maximum(start - positions[:, None], positions[:, None] - start - length).clip(0)
    assert found["gene_distance"].tolist() == away.min(1).tolist()
    inside = away.min(1) == 0
    shortest = (away * 1000 + length).argmin(1)
    assert found["nearest_gene"][inside].tolist() == [f"g{i}" for i in shortest[inside]]
    elsewhere = pd.DataFrame({"chrom": ["3"], "pos": [5]})
    assert nearest_genes(elsewhere, genes).isna().all(axis=None)
    assert nearest_genes(elsewhere[:0], genes).shape == (0, 2)


def test_sets_are_linked_to_genes(tmp_path):
    text = "SNP\tGENE\tcS2G\tINFO\nrs1\tA\t1\t|Exon=1\nrs2\tA\t0.2\t|ABC=1\nrs2\tB\t0.8\t|ABC=1\n"
    links = read_variant_genes(write(tmp_path, text))
    sets = pd.DataFrame(
        {"set": [0, 0, 1], "variant_id": ["rs1", "rs2", "rs3"], "pip": [0.1, 0.9, 1]}
    )
    linked = link_sets(sets, links)
    assert linked["gene"].tolist() == ["B", "A"]
    assert linked["score"].tolist() == pytest.approx([0.72, 0.28])
    assert link_sets(sets.drop(columns="pip"), links)["gene"].tolist() == ["A", "B"]
    assert list(link_sets(sets[:0], links)) == list(linked)
    with pytest.raises(InputError, match="both a variant and a gene"):
        read_variant_genes(write(tmp_path, "SNP,GENE,cS2G\n,A,1\n"))
    with pytest.raises(InputError, match="needs a score"):
        read_variant_genes(write(tmp_path, text.replace("0.8", "high")))


def test_another_genome_is_diagnosed():
    positions = np.arange(16_000_000, 50_000_000, 10_000)
    variants = pd.DataFrame({"variant_id": "v", "chrom": "22", "pos": positions})
    variants.loc[395, "variant_id"] = "rs4680"
    check_same_genome(table(("COMT", "22", 19_929_000, 19_957_000)), variants)
    unplaced = variants.astype({"pos": "Int64"})[::-1]
    unplaced.loc[0, "pos"] = None
    check_same_genome(table(("COMT", "22", 19_929_000, 19_957_000)), unplaced)
    with pytest.raises(InputError, match="different genome builds: rs4680"):
        check_same_genome(table(("COMT", "22", 18_309_000, 18_337_000)), variants)
    with pytest.raises(InputError, match="none is shared"):
        check_same_genome(table(("A", "CM000684.2", 1, 9)), variants)
    shifted = table(*[("A", "22", s, s + 100_000) for s in range(1, 30_000_000, 1_000_000)])
    with pytest.warns(DataWarning, match="16 of 30 long genes"):
        check_same_genome(shifted, variants)
