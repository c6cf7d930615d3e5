"""The real networks. The first run downloads their weights."""

import errno
import hashlib
import json
import os
import ssl
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError
from PIL import Image
from safetensors.numpy import load_file

from captioner.encoders import ENCODERS, encoder_for, load_encoder
from captioner.encoders.calibrate import SENSITIVE
from captioner.encoders.siglip_text import TextTower
from captioner.encoders.weights import HubFile
from captioner.errors import CaptionerError
from captioner.runtime.conversion import convert, traced
from captioner.runtime.eight_bit import layers_of
from captioner.storage.store import Features

SHARED = Path(__file__).parents[2] / "shared"
EIGHT_BIT = 0.99  # the least cosine that it may have with float32
IN_THE_ORACLE = ["siglip", "resnet50", "inception_v3", "vgg16"]


def all_but_resnet_slow(names):
    return [name if name == "resnet50" else pytest.param(name, marks=pytest.mark.slow) for name in names]


@pytest.fixture(scope="module")
def oracle():
    if not (SHARED / "oracles").exists():
        pytest.skip("the reference features are not on this machine")
    return np.load(SHARED / "oracles" / "encoders.npz")


@pytest.fixture
def originals(oracle):
    return [SHARED / "flickr8k" / "originals" / name for name in oracle["images"]]


@pytest.fixture
def as_pytorch_read_them(originals):
    """It ignored their colour profiles."""
    return [Image.fromarray(np.asarray(Image.open(path).convert("RGB"))) for path in originals]


def cosines(a, b):
    a, b = np.asarray(a, float), np.asarray(b, float)
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def pooled(name, images):
    return [features.pooled for features in load_encoder(name).encode_images(images)]


@pytest.mark.parametrize("name", all_but_resnet_slow(IN_THE_ORACLE))
def test_features_match_pytorch(name, oracle, as_pytorch_read_them):
    assert cosines(pooled(name, as_pytorch_read_them), oracle[name]).min() >= EIGHT_BIT


@pytest.mark.slow
@pytest.mark.parametrize("name", IN_THE_ORACLE)
def test_the_float32_path_matches_pytorch_closely(name, oracle, as_pytorch_read_them, monkeypatch):
    monkeypatch.setenv("CAPTIONER_PRECISION", "float32")
    assert cosines(pooled(name, as_pytorch_read_them), oracle[name]).min() >= 0.99999


@pytest.mark.slow
@pytest.mark.parametrize("name", ENCODERS)
def test_quick_decoding_of_large_photos_keeps_the_features(name, originals, tmp_path, monkeypatch):
    monkeypatch.setenv("CAPTIONER_PRECISION", "float32")
    large = [tmp_path / path.name for path in originals]
    for path, copy in zip(originals, large, strict=True):
        Image.open(path).resize((4000, 3000), Image.Resampling.BILINEAR).save(copy, quality=92)
    size = (ENCODERS[name].size,) * 2
    in_full = [Image.open(path).resize(size, Image.Resampling.BICUBIC) for path in large]
    assert cosines(pooled(name, large), pooled(name, in_full)).min() >= 0.999


@pytest.mark.parametrize("name", all_but_resnet_slow(ENCODERS))
def test_features_do_not_depend_on_company_or_order(name):
    spec, rng = ENCODERS[name], np.random.default_rng(0)
    encoder = encoder_for(spec.identity)
    images = [Image.fromarray(rng.integers(0, 256, (9, 9, 3), np.uint8)) for _ in range(3)]
    batch = Features(*map(np.stack, zip(*encoder.encode_images(images), strict=True)))
    assert (batch.pooled.shape, batch.grid.shape) == ((3, spec.pooled), (3, *spec.grid))
    error, *backwards = encoder.encode_images([b"junk", *images[::-1]])
    assert isinstance(error, CaptionerError)
    for i, image in enumerate(images):
        for features in (backwards[2 - i], *encoder.encode_images([image])):
            assert features.pooled.tobytes() == batch.pooled[i].tobytes()
            assert features.grid.tobytes() == batch.grid[i].tobytes()


@pytest.mark.parametrize("name", all_but_resnet_slow([*ENCODERS, "resnet50_trunk"]))
def test_nearly_every_layer_has_its_eight_bit_range(name):
    runner = load_encoder(name).runner
    function, _variables = traced(runner.trace)
    keys = [layer.key for layer in layers_of(convert(function))]
    assert len(set(keys) - load_file(runner.ranges).keys()) == len(SENSITIVE[runner.ranges.stem])


def test_images_are_read_only_a_little_ahead():
    images = iter([b"junk"] * 10_000)
    next(load_encoder("resnet50").encode_images(images))
    assert len(list(images)) > 8_000


def test_unknown_encoders_are_named():
    with pytest.raises(CaptionerError, match="clip"):
        load_encoder("clip")
    with pytest.raises(CaptionerError, match="resnet50:other/weights"):
        encoder_for("resnet50:other/weights")


FILE = HubFile("someone/tiny", "0" * 40, hashlib.sha256(b"weights").hexdigest())


def test_weights_from_a_folder_must_be_the_right_ones(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPTIONER_WEIGHTS", str(tmp_path))
    path = tmp_path / "tiny" / "model.safetensors"
    path.parent.mkdir()
    path.write_bytes(b"others")
    with pytest.raises(CaptionerError, match="someone/tiny"):
        FILE.fetch()
    path.write_bytes(b"weights")
    assert FILE.fetch() == path


@pytest.mark.parametrize(
    ("cause", "advice"),
    [
        (ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused"), "Go online"),
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), "no room in"),
        (RuntimeError(f"I/O error: {os.strerror(errno.ENOSPC)} (os error 28)"), "no room in"),
        (OSError(errno.EROFS, "Read-only file system", "/home/x"), "Read-only.*HF_HOME"),
        (OSError(errno.ENOLCK, "No locks available"), "No locks.*HF_HOME"),
        (ssl.SSLCertVerificationError(1, "[SSL: CERTIFICATE_VERIFY_FAILED]"), "SSL_CERT_FILE"),
        (type("Refused", (OSError,), {"response": SimpleNamespace(status_code=429)})(), "status 429"),
    ],
)
def test_a_failed_download_names_its_real_cause(cause, advice, monkeypatch):
    def fail(*args, **options):
        raise LocalEntryNotFoundError("Please check your connection.") from cause

    monkeypatch.delenv("CAPTIONER_WEIGHTS", raising=False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    with pytest.raises(CaptionerError, match=rf"someone/tiny.*{advice}.*CAPTIONER_WEIGHTS") as caught:
        FILE.fetch()
    assert ("Go online" in str(caught.value)) == (advice == "Go online")


def test_cached_weights_are_downloaded_again_only_if_damaged(tmp_path, monkeypatch):
    path, downloads = tmp_path / "cached", []

    def download(*args, force_download, **options):
        downloads.append(force_download)
        path.write_bytes(b"weights")
        return str(path)

    path.write_bytes(b"weig")
    monkeypatch.delenv("CAPTIONER_WEIGHTS", raising=False)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *args, **options: str(path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert (FILE.fetch(), FILE.fetch(), downloads) == (path, path, [True])


@pytest.mark.slow
def test_the_text_tower_matches_pytorch(oracle):
    tower, texts = TextTower(ENCODERS["siglip"]), oracle["texts"].tolist()
    assert np.array_equal([tower.token_ids(text) for text in texts], oracle["siglip_text_ids"])
    assert cosines(tower.encode_texts(texts), oracle["siglip_text"]).min() >= EIGHT_BIT


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "least"), [("auto", EIGHT_BIT), ("float32", 0.9999)])
def test_siglip2_matches_pytorch(precision, least, monkeypatch):
    """The answers are those of the `transformers` library, for a part of the README's picture."""
    monkeypatch.setenv("CAPTIONER_PRECISION", precision)
    answers = np.load(Path(__file__).parent / "fixtures" / "siglip2.npz")
    tower, texts = TextTower(ENCODERS["siglip2"]), answers["texts"].tolist()
    assert np.array_equal([tower.token_ids(text) for text in texts], answers["ids"])
    assert cosines(tower.encode_texts(texts), answers["text"]).min() >= least
    (features,) = load_encoder("siglip2").encode_images([answers["jpeg"].tobytes()])
    assert cosines(features.pooled, answers["pooled"]) >= least
    assert cosines(features.grid[::8], answers["every_eighth_cell"]).mean() >= least**5


@pytest.mark.slow
def test_search_finds_a_colour_and_then_needs_neither_tensorflow_nor_the_hub(tmp_path):
    for colour in ("red", "green", "blue"):
        Image.new("RGB", (64, 64), colour).save(tmp_path / f"{colour}.png")
    command = [sys.executable, "-X", "importtime", "-m", "captioner", "search", "--json"]
    for colour in ("green", "red"):
        done = subprocess.run([*command, f"the colour {colour}", tmp_path], capture_output=True, text=True)
        assert json.loads(done.stdout.splitlines()[0])["image"] == str(tmp_path / f"{colour}.png")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "openvino" in imported
    assert not imported & {"tensorflow", "huggingface_hub"}
