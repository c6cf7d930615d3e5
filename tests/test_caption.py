"""`caption`, `evaluate` and `Captioner`."""

import io
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from captioner import Captioner, CaptionerError, evaluate
from captioner.data.readers import read_dataset
from captioner.pipeline.prepare import prepare
from captioner.storage.run import Run
from captioner.storage.store import Store

KEYS = {"bleu1", "bleu2", "bleu3", "bleu4", "meteor", "rouge_l", "cider", "perplexity", "accuracy", "images"}


@pytest.fixture(scope="module")
def scored(transformer_run):
    return evaluate(transformer_run)


def test_a_file_gets_the_caption_of_its_stored_features_in_any_order(transformer_run, scored):
    captioner, paths = Captioner.load(transformer_run), [photo.path for photo in scored.photos]
    assert captioner.caption(paths[::-1]) == scored.captions[::-1]
    assert all(caption[0].isupper() and caption.endswith(".") for caption in scored.captions)


def test_caption_and_describe_take_the_same_inputs(transformer_run, scored):
    captioner, path, expected = Captioner.load(transformer_run), scored.photos[0].path, scored.captions[0]
    with Image.open(path) as image, path.open("rb") as file:
        content = path.read_bytes()
        forms = [
            path,
            str(path),
            content,
            bytearray(content),
            file,
            io.BytesIO(content),
            image,
            np.asarray(image),
        ]
        assert captioner.caption(forms) == [expected] * len(forms)
        assert [found[0].text for found in captioner.describe(iter(forms))] == [expected] * len(forms)
        for form in forms:
            ((best, *_),) = captioner.describe(form)
            assert captioner.caption(form) == best.text == expected
        assert captioner.caption(np.stack([image, image])) == [expected] * 2


@pytest.mark.parametrize("wrong", [None, 3, np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8)])
def test_what_is_no_image_gets_a_message(transformer_run, wrong):
    with pytest.raises(CaptionerError, match="image"):
        Captioner.load(transformer_run).caption(wrong)


def test_evaluate_and_score_agree(command, transformer_run, scenes, tmp_path):
    code, out, _ = command("evaluate", transformer_run, "--json", "--results", tmp_path / "results.json")
    figures = json.loads(out)
    assert (code, figures.keys()) == (0, KEYS)
    assert figures["cider"] > 50
    assert (
        json.loads(command("score", tmp_path / "results.json", scenes, "--json")[1]).items()
        <= figures.items()
    )
    assert "95% interval" in command("evaluate", transformer_run, "--decode", "beam")[1]


def test_an_ensemble_is_no_worse_than_its_members_mean(transformer_run, rnn_run, scored):
    pair = evaluate([transformer_run, rnn_run], decode="beam")
    assert pair.perplexity < np.sqrt(scored.perplexity * evaluate(rnn_run, decode="greedy").perplexity)
    both = Captioner.load([transformer_run, rnn_run])
    assert both.caption(pair.photos[0].path, decode="beam") == pair.captions[0]


def test_a_corrupt_image_is_reported_and_the_rest_are_done(command, transformer_run, scored, tmp_path):
    shutil.copy(scored.photos[0].path, tmp_path / "[bold]\x1b.JPG")
    (tmp_path / "cut.jpg").write_bytes(scored.photos[0].path.read_bytes()[:900])
    code, out, _ = command("caption", tmp_path, "--model", transformer_run, "--json")
    good, bad = map(json.loads, out.splitlines())
    assert (code, good["caption"], bad.keys()) == (1, scored.captions[0], {"image", "error"})
    code, out, err = command("caption", tmp_path, "--model", transformer_run)
    assert (code, out) == (1, f"{tmp_path}/[bold]\\x1b.JPG\t{scored.captions[0]}\n")
    assert "cut.jpg" in err


def test_warm_captioning_needs_no_tensorflow(transformer_run, scored):
    Captioner.load(transformer_run).caption(scored.photos[0].path)
    script = (
        "import sys, captioner; print(captioner.Captioner.load(sys.argv[1]).caption(sys.argv[2]));"
        "assert not {'tensorflow', 'keras', 'huggingface_hub'} & sys.modules.keys()"
    )
    command = [sys.executable, "-c", script, transformer_run, scored.photos[0].path]
    assert subprocess.check_output(command, text=True).strip() == scored.captions[0]


def test_each_word_comes_with_where_it_looked(transformer_run, scored):
    captioner = Captioner.load(transformer_run)
    (inputs,) = captioner.encode([scored.photos[0].path])
    best = captioner.search(inputs, captioner.decode_options())[0][0]
    words = captioner.explain(inputs, best)
    assert " ".join(word.text for word in words) == best.text.lower()[:-1]
    assert all(word.extras["image_attention"].shape == (49,) for word in words)


def test_the_longest_training_captions_have_room_to_end(transformer_run):
    captioner = Captioner.load(transformer_run)
    usual = np.quantile(np.repeat(*zip(*enumerate(captioner.language.lengths), strict=True)), 0.99)
    assert captioner.decode_options().max_length > usual


def test_an_unfinished_run_says_so(rnn_run, tmp_path, capsys):
    replace(Run.open(rnn_run), checkpoint={"0": np.zeros(1)}).save(tmp_path)
    Captioner.load(tmp_path)
    assert "unfinished" in capsys.readouterr().err


def test_data_that_has_changed_or_is_of_another_encoder_is_refused(rnn_run, data_p):
    run = Run.open(rnn_run)
    with pytest.raises(CaptionerError, match="has changed since"):
        evaluate(replace(run, origin=replace(run.origin, fingerprint="other")))
    with pytest.raises(CaptionerError, match="same encoder"):
        evaluate(replace(run, encoder="inception_v3:timm/inception_v3.tv_in1k"), data_p)


def test_a_store_of_other_features_stands_for_its_photos_while_they_are_there(scenes, tmp_path, capsys):
    folder = shutil.copytree(scenes, tmp_path / "scenes")
    photos = [replace(photo, split="test", split_given=True) for photo in read_dataset(folder)[:3]]
    store = prepare(photos, tmp_path / "store", "resnet50").path
    assert evaluate("shipped", store).captions == Captioner.load().caption([p.path for p in photos])
    assert "come from its photos" in capsys.readouterr().err
    shutil.rmtree(folder)
    with pytest.raises(CaptionerError, match="dataset with its photos"):
        evaluate("shipped", store)


def test_photos_that_a_run_trained_on_are_never_scored(rnn_run, store, tmp_path, capsys):
    photos = Store.open(store).photos
    seen, unseen = ([replace(p, split="test") for p in photos if p.split == s][:2] for s in ("train", "test"))
    scored = evaluate(rnn_run, prepare(seen + unseen, tmp_path, "resnet50").path, decode="greedy")
    assert scored.photos == unseen
    assert "Leaving out 2 of the 4 photos" in capsys.readouterr().err
    with pytest.raises(CaptionerError, match="trained on all"):
        evaluate(rnn_run, prepare(seen, tmp_path, "resnet50").path)


def test_an_unwritable_results_file_is_found_before_the_work(command, rnn_run, tmp_path):
    (tmp_path / "file").touch()
    code, out, err = command("evaluate", rnn_run, "--results", tmp_path / "file/results.json")
    assert (code, out, "Cannot write" in err) == (1, "", True)


def test_results_never_replace_other_files(command, rnn_run, scenes):
    for precious in rnn_run / "run.json", scenes / "captions.txt":
        code, _, err = command("evaluate", rnn_run, "--results", precious)
        assert (code, "Name another file" in err) == (1, True)


def test_help_and_path_errors_import_nothing_heavy():
    script = """
import contextlib, sys
from captioner.cli import COMMANDS, main
for arguments in [["--help"], *([name, "--help"] for name in COMMANDS)]:
    with contextlib.suppress(SystemExit):
        main(arguments)
for line in "train nowhere -o x", "evaluate nowhere", "caption nowhere", "score no where":
    assert main(line.split()) == 1
assert not {"numpy", "tensorflow", "openvino", "PIL"} & sys.modules.keys()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
