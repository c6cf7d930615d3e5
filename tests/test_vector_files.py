"""Downloads that look like word vectors and are something else."""

import gzip
import struct
import zipfile

import pytest

from captioner.data.tokenizers import WordTokenizer
from captioner.data.vectors import read_vectors
from captioner.errors import CaptionerError

WORDS = WordTokenizer.fit(["a dog"], 1, False)


@pytest.mark.parametrize(("name", "pack"), [("cc.en.300.bin", bytes), ("cc.en.300.bin.gz", gzip.compress)])
def test_a_fasttext_model_points_to_its_vec_file(tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(struct.pack("<iii", 793712314, 12, 300) + bytes(range(256))))
    with pytest.raises(CaptionerError, match=r"fastText model.*\.vec"):
        read_vectors(tmp_path / name, WORDS)


def test_an_archive_is_to_be_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "glove.6B.zip", "w") as archive:
        archive.writestr("glove.6B.50d.txt", "dog 1 2\n")
    with pytest.raises(CaptionerError, match="Unpack it"):
        read_vectors(tmp_path / "glove.6B.zip", WORDS)


def test_other_binary_files_get_no_codec_error(tmp_path):
    (tmp_path / "vectors.model").write_bytes(bytes(range(128, 256)))
    with pytest.raises(CaptionerError, match="not UTF-8 text"):
        read_vectors(tmp_path / "vectors.model", WORDS)
