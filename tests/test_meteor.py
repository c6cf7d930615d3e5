"""METEOR's parts. Its scores are compared with pycocoevalcap's in test_metrics.py."""

import gzip
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captioner.metrics.meteor import paraphrases
from captioner.metrics.meteor.alignment import align
from captioner.metrics.meteor.english import normalize
from captioner.metrics.meteor.matching import Match
from captioner.metrics.meteor.stemmer import stem

ENTRIES = [("a lot of", "many"), ("a lot of", "a great number of"), ("café", "bar"), ("many", "several")]
PHRASES = ["many", "a lot of", "a great number of", "a great number", "café", "bar"]
EXPECTED = {"a lot of": ["many", "a great number of"], "café": ["bar"]}


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path))
    path = tmp_path / "table.gz"
    path.write_bytes(gzip.compress("".join(f"0.5\n{a}\n{b}\n" for a, b in ENTRIES).encode()))
    return path


@pytest.mark.parametrize("block", [1, 7, 1000])
def test_the_table_is_indexed_once_in_blocks_of_any_size(table, block, monkeypatch, capsys):
    monkeypatch.setattr(paraphrases, "BYTES_AT_ONCE", block)
    assert [paraphrases.paraphrases_among(PHRASES, table) for _ in range(2)] == [EXPECTED] * 2
    assert capsys.readouterr().err.count("Indexing") == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: b"",
        lambda _: b"junk",
        lambda data: data[:200],
        lambda data: data[:190] + bytes(8) + data[198:],
    ],
)
def test_a_damaged_index_is_rebuilt(table, damage, capsys):
    paraphrases.paraphrases_among(PHRASES, table)
    (index,) = table.parent.glob("meteor/*.npz")
    index.write_bytes(damage(index.read_bytes()))
    assert paraphrases.paraphrases_among(PHRASES, table) == EXPECTED
    assert capsys.readouterr().err.count("Indexing") == 2


def test_normalisation_is_that_of_the_meteor_program():
    tokens = "t-shirt 's is n't 5:30 1,000 a-b-c-d u.s. and/or -lrb- st. mary b."
    expected = "t shirt ' s is n 't 5 : 30 1,000 a b-c d us and / or -lrb- st. mary b ."
    assert " ".join(normalize(tokens.split())) == expected


def test_stems_are_those_of_the_meteor_program():
    """Snowball 3 differs on the first five, and NLTK on the next two."""
    stems = dict(evening="even", added="ad", organization="organ", pasted="past", sociologist="sociologist")
    stems |= dict(realization="realiz", irrationally="irrat", skies="sky", hopping="hop", hoping="hope")
    stems |= dict(
        cries="cri", ties="tie", gas="gas", generously="generous", playing="play", earrings="earring"
    )
    assert {word: stem(word) for word in stems} == stems


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("javac"), reason="needs Java's compiler")
def test_all_of_wordnet_is_stemmed_as_in_java(tmp_path):
    jar = Path(next(iter(pytest.importorskip("pycocoevalcap").__path__)), "meteor", "meteor-1.5.jar")
    with zipfile.ZipFile(jar) as archive:
        text = archive.read("synonym/english.synsets") + archive.read("synonym/english.exceptions")
    words = sorted(set(re.findall("[a-z']+", text.decode())))
    (tmp_path / "Stems.java").write_text("""
        class Stems { public static void main(String[] arguments) {
            var stemmer = new org.tartarus.snowball.ext.englishStemmer();
            for (var lines = new java.util.Scanner(System.in); lines.hasNextLine(); ) {
                stemmer.setCurrent(lines.nextLine());
                stemmer.stem();
                System.out.println(stemmer.getCurrent());
            }
        }}""")
    command = ["java", "-cp", jar, tmp_path / "Stems.java"]
    stems = subprocess.check_output(command, input="\n".join(words), text=True)
    assert list(map(stem, words)) == stems.splitlines()


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.tuples(*[st.integers(0, 7), st.integers(1, 3)] * 2, st.integers(0, 3)), max_size=12))
def test_an_alignment_uses_each_word_once_and_counts_its_chunks(spans):
    chosen, chunks = align([Match(stage, a, a + m, b, b + n) for a, m, b, n, stage in spans])
    ours = [place for match in chosen for place in range(match.start, match.end)]
    theirs = [place for match in chosen for place in range(match.reference_start, match.reference_end)]
    assert (len(set(ours)), len(set(theirs))) == (len(ours), len(theirs))
    ends = {(match.end, match.reference_end) for match in chosen}
    assert chunks == sum((match.start, match.reference_start) not in ends for match in chosen)
