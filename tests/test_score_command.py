"""`captioner score`, the results format and the tables."""

import json

import pytest

from captioner.cli import main
from captioner.data.results import is_our_results, read_results, write_results
from captioner.errors import CaptionerError
from captioner.metrics import NAMES
from captioner.views.tables import text_table
from dataset_files import folder_of

CAPTIONS = {42: "A dog runs past the café.", 7: "Two girls sit on a wall.", 9: "A boat."}


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results.json"


@pytest.fixture
def run(tmp_path, results, capsys):
    """Score the given captions against CAPTIONS: the exit code, standard output and standard error."""
    references = tmp_path / "references.json"
    images = [{"id": id, "file_name": f"{id}.jpg"} for id in CAPTIONS]
    annotations = [{"image_id": id, "caption": text} for id, text in CAPTIONS.items()]
    references.write_text(json.dumps({"images": images, "annotations": annotations}))

    def command(captions, *flags):
        write_results(results, captions, captions.values())
        return main(["score", str(results), str(references), *flags]), *capsys.readouterr()

    return command


def test_json_has_every_score_and_ids_match_as_text(run):
    code, out, err = run({"7": "two girls sit on a wall", 42.0: "a dog runs past the café"}, "--json")
    assert code == 0
    assert json.loads(out) == pytest.approx(dict.fromkeys(NAMES, 100) | {"cider": 1000})
    assert "2 of 3 images" in err


def test_the_table_explains_a_missing_score(run):
    _, out, _ = run({7: "two girls sit on a bench"})
    rows = [line.split() for line in out.splitlines()]
    assert ["BLEU-1", "83.3", "-"] in rows
    assert ["CIDEr", "-", "-"] in rows
    assert "CIDEr: meaningless for one image" in out


def test_an_id_without_references_is_named(run):
    code, out, err = run({42: "a dog", "cat.jpg": "a cat"})
    assert (code, out) == (1, "")
    assert "1 of the 2 results, such as image 'cat.jpg'. Its ids look like 42." in err


def test_a_missing_file_is_named(results, capsys):
    assert main(["score", str(results), "."]) == 1
    assert "results.json does not exist" in capsys.readouterr().err


def test_results_survive_a_round_trip(results):
    captions = {3: 'A "quoted"\nline', "犬.jpg": "一只狗", "empty.png": ""}
    write_results(results, captions, captions.values())
    assert list(read_results(results).items()) == list(captions.items())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_results_in_any_encoding(results, encoding):
    results.write_bytes(f'[\r\n{{"caption": "{CAPTIONS[42]}", "image_id": 42, "id": 1}}]'.encode(encoding))
    assert read_results(results) == {42: CAPTIONS[42]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: not valid JSON"),
        ('[\n{"image_id": 1 "caption": "a"}]', "line 2: not valid JSON"),
        ("[" * 10**6, "nesting"),
        ("[]", "holds no results"),
        ('{"annotations": []}', "results first and references second"),
        ('["a dog"]', "entry 1 is not an object"),
        ('[{"image": 1, "caption": "a"}]', 'entry 1 has no "image_id"'),
        ('[{"image_id": true, "caption": "a"}]', "whole number or a string"),
        ('[{"image_id": 1, "caption": ["a"]}]', "must be one string"),
        (json.dumps([{"image_id": 1, "caption": "a " * 1001}]), "1,000 words"),
        ('[{"image_id": 42, "caption": "a"}, {"image_id": "42", "caption": "b"}]', "entries 1 and 2"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_results_get_a_message(results, text, message):
    results.write_text(text)
    with pytest.raises(CaptionerError, match=message):
        read_results(results)


def test_a_table_lines_up_wide_text_and_shows_control_characters():
    assert text_table(("Run", "CIDEr"), [("犬犬", 9.5), ("[b]\x1b", "101.0")]).splitlines() == [
        "Run      CIDEr",
        "-------  -----",
        "犬犬       9.5",
        "[b]\\x1b  101.0",
    ]


def bleu_1(capsys, *arguments):
    assert main(["score", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)[next(iter(NAMES))]


@pytest.mark.parametrize(
    "written",
    [
        {"a.jpg": "A dog runs", "b.jpg": "One cat sleeps"},
        {"a": ["A dog runs"], "b": ["One cat sleeps"]},
        [
            {"image_id": "a", "caption": "Startseq a dog runs endseq."},
            {"image_id": "b", "caption": "<start> one cat sleeps <end>"},
        ],
    ],
)
def test_other_programs_results(tmp_path, results, capsys, written):
    folder_of(tmp_path, {"x.csv": "image,caption\na.jpg,A dog runs\nb.jpg,One cat sleeps"})
    results.write_text(json.dumps(written))
    assert bleu_1(capsys, results, tmp_path) == pytest.approx(100)


def test_results_are_not_their_own_references(tmp_path, results, capsys):
    folder_of(
        tmp_path,
        {"a.jpg": "", "a.txt": "A dog runs", "older.json": '[{"image_id": "a.jpg", "caption": "purple"}]'},
    )
    results.write_text('{"a.jpg": "purple"}')
    assert bleu_1(capsys, results, tmp_path) == pytest.approx(0, abs=1e-3)


def test_the_column_flags_reach_score(tmp_path, results, capsys):
    folder_of(tmp_path, {"x.csv": "image,findings,impression\na.jpg,A dog runs,All is well"})
    write_results(results, ["a.jpg"], ["all is well"])
    assert bleu_1(capsys, results, tmp_path / "x.csv", "--caption-column", "impression") == pytest.approx(100)


def test_only_what_we_wrote_counts_as_our_results(results):
    write_results(results, [1, 2], ["a café", "b"])
    assert is_our_results(results)
    results.write_text(json.dumps(json.loads(results.read_text())))
    assert not is_our_results(results)
    write_results(results, [1, 1], ["one person's caption", "another's"])
    assert not is_our_results(results)


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_evaluate_never_replaces_the_captions_that_it_reads(tmp_path, capsys, flags):
    human = '[{"image_id": "a.jpg", "caption": "A dog"}]'
    path = folder_of(tmp_path, {"a.jpg": "", "captions.json": human}) / "captions.json"
    assert main(["evaluate", "shipped", "--data", str(tmp_path), "--results", str(path), *flags]) == 1
    assert "is an input" in capsys.readouterr().err
    assert path.read_text() == human
