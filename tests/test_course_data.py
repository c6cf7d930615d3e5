"""The course's rules, `data.p`, the demo set and `preprocessing.py`."""

import hashlib
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import preprocessing
from captioner.data.course import read_course_pickle
from captioner.data.demo import write_demo
from captioner.data.readers import read_photos
from captioner.errors import CaptionerError
from captioner.pipeline import preprocessing as pipeline

FLICKR8K = Path(__file__).parents[2] / "shared" / "flickr8k"
WORDS = ["<start>", "dog", "<unk>", "<end>", "<pad>"]
FEATURES = np.arange(16, dtype=np.float32).reshape(2, 1, 8)


def course_file(folder, protocol=4, **changes):
    data = {"word2idx": {word: i for i, word in enumerate(WORDS)}, "idx2word": dict(enumerate(WORDS))}
    for split in ("train", "test"):
        data[f"{split}_captions"] = np.tile([0, 1, 3, 4], (10, 1))
        data[f"{split}_image_features"] = FEATURES
        data[f"{split}_images"] = np.zeros((0, 4, 4, 3), np.uint8)
    data = {key: value for key, value in (data | changes).items() if value is not None}
    (folder / "data.p").write_bytes(pickle.dumps(data, protocol))
    return folder / "data.p"


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("features", [FEATURES, FEATURES[:, 0], list(FEATURES), FEATURES.repeat(5, axis=0)])
def test_any_protocol_and_form_of_features(tmp_path, protocol, features):
    data = read_course_pickle(course_file(tmp_path, protocol, train_image_features=features))
    np.testing.assert_array_equal(data.train_image_features, FEATURES, strict=True)
    assert data.encoder is None and data.idx2word[4] == "<pad>"


def test_a_numpy_1_pickle(tmp_path):
    path = course_file(tmp_path, protocol=3)
    path.write_bytes(path.read_bytes().replace(b"numpy._core.", b"numpy.core."))
    np.testing.assert_array_equal(read_course_pickle(path).test_image_features, FEATURES)


def test_a_pickle_cannot_run_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(CaptionerError, match=r"refused.*mkdir"):
        read_course_pickle(course_file(tmp_path, extra=MakesFolder()))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"idx2word": None}, "lacks the key idx2word"),
        ({"train_captions": np.full((10, 4), 5)}, "train_captions has ids outside"),
        ({"train_captions": [[0, 1], [0]]}, "differ in length"),
        ({"test_captions": np.zeros((0, 4))}, "test_captions has the shape"),
        ({"test_image_features": FEATURES[:1]}, "1 rows for 10 captions"),
        ({"test_image_features": FEATURES[..., :4]}, "8 wide, but test_image_features is 4"),
        ({"test_image_features": FEATURES * np.nan}, "NaN"),
        ({"test_images": np.array([None])}, "an array of object"),
        ({"word2idx": {"dog": 0}}, "lacks <start>"),
    ],
)
def test_a_faulty_file_is_explained(tmp_path, changes, message):
    with pytest.raises(CaptionerError, match=message):
        read_course_pickle(course_file(tmp_path, **changes))


def test_a_cut_off_or_foreign_file(tmp_path):
    path = course_file(tmp_path)
    whole = path.read_bytes()
    for length in range(0, len(whole), 37):
        path.write_bytes(whole[:length])
        with pytest.raises(CaptionerError, match="cut off"):
            read_course_pickle(path)
    path.write_bytes(pickle.dumps([1]))
    with pytest.raises(CaptionerError, match="a list, not a dict"):
        read_course_pickle(path)


def course_rows(*splits):
    rows = [preprocessing.padded_tokens(captions) for captions in splits]
    word2idx = preprocessing.build_vocabulary(rows[0])
    return *(preprocessing.to_ids(own, word2idx) for own in rows), word2idx


def test_the_vocabulary_rule():
    train, test, word2idx = course_rows(["A dog, cat"] * 50 + ["dog"], ["cat dog emu"])
    assert list(word2idx) == WORDS
    assert train[0].tolist() == [0, 1, 2, 3] + [4] * 17
    assert test[0, :5].tolist() == [0, 2, 1, 2, 3]
    captions = ["A big T-shirt, 4x4 on it"]
    preprocessing.preprocess_captions(captions, 4)
    assert captions == [["<start>", "big", "shirt", "on", "<end>"]]


@pytest.mark.parametrize(
    ("count", "tested"), [(2, 1), (400, 50), (1000, 125), (1001, 125), (1200, 150), (8091, 1000)]
)
def test_the_split_of_a_slice(count, tested):
    train, test = preprocessing.split_images(range(count))
    assert len(test) == tested and sorted(train + test) == list(range(count))


@pytest.mark.skipif(not FLICKR8K.exists(), reason="needs Flickr8k in ../shared")
@pytest.mark.parametrize("name", ["captions.txt", "Flickr8k.token.txt"])
def test_both_layouts_give_the_courses_arrays(name):
    splits = preprocessing.split_images(read_photos(FLICKR8K / name))
    *arrays, word2idx = course_rows(*([c for photo in split for c in photo.captions] for split in splits))
    hashes = [hashlib.sha256(array.astype("<i8").tobytes()).hexdigest()[:16] for array in arrays]
    assert hashes == ["847c492765eee4e2", "3d96b77a194bd695"]
    assert (len(word2idx), word2idx["<pad>"]) == (639, 16)


@pytest.fixture
def data_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "DATA_FOLDER", tmp_path / "data")
    return tmp_path / "data"


def test_a_corrupt_image_is_skipped_and_the_rest_stay_aligned(data_folder, capsys):
    write_demo(data_folder, 16)
    (data_folder / "Images/scene_003.jpg").write_bytes(b"broken")
    assert preprocessing.main(["--data_folder", str(data_folder)]) == 0
    assert "scene_003.jpg" in capsys.readouterr().err
    data = read_course_pickle(data_folder / "data.p")
    assert len(data.train_names + data.test_names) == 15
    for row in (0, -1):
        features, images = preprocessing.get_image_features([data.train_names[row]], data_folder)
        np.testing.assert_array_equal(features[0], data.train_image_features[row])
        np.testing.assert_array_equal(images[0], data.train_images[row])


def test_a_copy_of_a_training_photo_is_not_tested_on(data_folder):
    train, test = preprocessing.split_images(read_photos(write_demo(data_folder, 16)))
    Image.open(train[0].path).resize((150, 150)).save(test[0].path)
    data = preprocessing.load_data(data_folder)
    assert data["test_names"] == [test[1].id] and data["train_names"][-1] == test[0].id


def test_only_our_own_data_p_is_replaced(data_folder):
    write_demo(data_folder, 4)
    theirs, captions = course_file(data_folder), data_folder / "captions.txt"
    before = theirs.read_bytes(), captions.read_bytes()
    with pytest.raises(CaptionerError, match="--overwrite"):
        preprocessing.create_pickle(data_folder)
    with pytest.raises(CaptionerError, match="is an input"):
        preprocessing.create_pickle(data_folder, captions, overwrite=True)
    assert (theirs.read_bytes(), captions.read_bytes()) == before
    preprocessing.create_pickle(data_folder, overwrite=True)
    preprocessing.create_pickle(data_folder)
    assert len(read_course_pickle(theirs).train_names) == 3


def test_a_data_p_older_than_its_captions_is_noticed(data_folder, capsys):
    write_demo(data_folder, 4)
    path, captions = pipeline.course_data_path(None)[0], data_folder / "captions.txt"

    def read(renew):
        os.utime(path, (0, 0))
        capsys.readouterr()
        data = pipeline.read_current_pickle(path, renew)
        return str(data.train_raw_captions), capsys.readouterr().err

    assert "built" not in read(renew=True)[1]  # the captions are newer, but the same
    captions.write_text(captions.read_text().replace(" the ", " yonder "))
    old, said = read(renew=False)
    assert "yonder" not in old and "older than the captions" in said
    assert "yonder" in read(renew=True)[0]


def test_the_demo_stands_in_only_while_there_is_no_data(data_folder):
    path, is_demo = pipeline.course_data_path(None)
    assert is_demo and not data_folder.exists()
    demo = read_course_pickle(path)
    assert all(len(set(captions)) == 5 for captions in demo.train_raw_captions)
    assert demo.word2idx["<unk>"] not in demo.test_captions
    with pytest.raises(CaptionerError, match="--data"):
        pipeline.course_data_path(str(data_folder / "data.p"))
    write_demo(data_folder, 4)
    assert pipeline.course_data_path(None) == (data_folder / "data.p", False)
    assert len(read_course_pickle(data_folder / "data.p").train_captions) == 15
    first = "Images/scene_000.jpg"
    assert (data_folder / first).read_bytes() == (path.with_suffix("") / first).read_bytes()


def test_preprocessing_imports_without_tensorflow():
    check = "import sys, preprocessing; sys.exit('tensorflow' in sys.modules)"
    assert (
        subprocess.run([sys.executable, "-c", check], cwd=Path(preprocessing.__file__).parent).returncode == 0
    )
