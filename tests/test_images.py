import io
import os
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from captioner.data.folders import find_images
from captioner.data.images import View, load_image, open_image
from captioner.errors import CaptionerError


def scene(width=96, height=64):
    """Smooth, and different under every flip and turn."""
    x, y = np.meshgrid(np.linspace(0, 255, width), np.linspace(0, 255, height))
    return Image.fromarray(np.dstack([x, y, x * y / 255]).astype(np.uint8))


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def distance(source, expected, size=32):
    reference = expected.convert("RGB").resize((size, size), Image.Resampling.BICUBIC)
    return np.abs(load_image(source, size) - np.asarray(reference, float)).mean()


def test_a_small_photo_is_resized_with_bicubic_alone(tmp_path):
    scene().save(tmp_path / "really a png.jpg", "PNG")
    for source in (tmp_path / "really a png.jpg", saved(scene(), "PNG"), scene()):
        assert distance(source, scene()) == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
@pytest.mark.parametrize("size", [(96, 64), (300, 200)])
def test_formats_come_out_upright(kind, size):
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = scene(*size).transpose(Image.Transpose.ROTATE_90)
    assert distance(saved(sideways, kind, exif=exif.tobytes()), scene(*size)) < 3


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("L", "JPEG"), ("1", "PNG"), ("P", "GIF"), ("CMYK", "JPEG"), ("RGBA", "PNG"), ("RGB", "BMP")],
)
def test_colour_modes(mode, kind):
    image = scene().convert(mode)
    assert distance(saved(image, kind), image) < 2


@pytest.mark.parametrize(
    ("kind", "dtype", "scale"), [("PNG", "<u2", 257), ("TIFF", ">u2", 257), ("TIFF", "f4", 1 / 255)]
)
def test_deep_greys_are_scaled_and_not_clipped(kind, dtype, scale):
    grey = scene().convert("L")
    deep = Image.fromarray((np.asarray(grey, float) * scale).astype(dtype))
    assert distance(saved(deep, kind), grey) == 0


def test_transparency_shows_white():
    assert load_image(saved(Image.new("RGBA", (8, 8), (9, 9, 9, 0)), "PNG"), 4).min() == 255
    assert load_image(saved(Image.new("P", (8, 8)), "PNG", transparency=0), 4).min() == 255


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF"])
@pytest.mark.parametrize("share", [0, 0.02, 0.7])
def test_a_cut_off_file_is_named(tmp_path, kind, share):
    content = saved(scene(300, 200), kind)
    (tmp_path / "cut.jpg").write_bytes(content[: int(len(content) * share)])
    with pytest.raises(CaptionerError, match=r"cut\.jpg"):
        load_image(tmp_path / "cut.jpg", 32)


def test_shrinking_in_bands_leaves_no_seams():
    large = Image.effect_noise((1501, 1403), 60).convert("RGB")
    assert distance(large, large.reduce(1403 // 400), size=200) == 0


def test_a_missing_file_and_a_pipe_are_named(tmp_path):
    with pytest.raises(CaptionerError, match=r"gone\.jpg.*No such file"):
        load_image(tmp_path / "gone.jpg", 32)
    os.mkfifo(tmp_path / "pipe.jpg")
    with pytest.raises(CaptionerError, match="not a file"):
        load_image(tmp_path / "pipe.jpg", 32)


def test_too_many_pixels_are_refused_from_the_header():
    png = bytearray(saved(scene(), "PNG"))
    png[16:24] = struct.pack(">II", 25_001, 10_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(CaptionerError, match="250 megapixels"):
        load_image(bytes(png), 32)


def test_a_thin_image_is_read_and_an_endless_one_is_refused():
    assert load_image(saved(Image.new("L", (90_000, 2), 7), "PNG"), 32).tolist() == [[[7] * 3] * 32] * 32
    with pytest.raises(CaptionerError, match="side of over 100,000"):
        load_image(saved(Image.new("L", (5_000_000, 1)), "PNG"), 32)


@pytest.mark.slow
def test_huge_images_take_turns(tmp_path):
    Image.new("RGBA", (16_320, 12_240), "red").save(tmp_path / "huge.png", compress_level=1)
    script = """
import re, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from captioner.data.images import load_image
for pixels in ThreadPoolExecutor(4).map(load_image, [Path(sys.argv[1])] * 4, [224] * 4):
    assert (pixels == (255, 0, 0)).all()
print(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""
    kilobytes = int(subprocess.check_output([sys.executable, "-c", script, tmp_path / "huge.png"]))
    assert kilobytes < 1.3e6  # one of them takes 0.8 GB


def test_views_are_seeded_crops_and_odd_ones_are_flipped():
    views = [load_image(View(scene(), number, "seed"), 32).astype(int) for number in range(4)]
    assert np.array_equal(views[0], load_image(scene(), 32))
    assert np.array_equal(views[3], load_image(View(scene(), 3, "seed"), 32))
    assert not np.array_equal(views[1], views[3])
    red_across = [view[0, -1, 0] - view[0, 0, 0] for view in views]
    assert np.sign(red_across).tolist() == [1, -1, 1, -1]
    assert all(190 < abs(span) <= red_across[0] for span in red_across)


def test_open_image_keeps_proportions_and_leaves_its_source_alone():
    source = scene(600, 300)
    assert open_image(source, 100).size == (100, 50)
    assert source.size == (600, 300)


def test_find_images(tmp_path):
    photos, elsewhere = tmp_path / "photos", tmp_path / "elsewhere"
    names = ["b.JPG", "a/c.heic", "._b.JPG", ".DS_Store", "notes.txt", "__MACOSX/d.jpg", ".trash/e.jpg"]
    for path in [*(photos / name for name in names), elsewhere / "f.png", tmp_path / "no suffix"]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (photos / "a" / "loop").symlink_to(photos)
    (photos / "link").symlink_to(elsewhere)
    expected = [tmp_path / "no suffix", photos / "a/c.heic", photos / "b.JPG", photos / "link/f.png"]
    assert find_images([tmp_path / "no suffix", photos, photos / "b.JPG"]) == expected
    with pytest.raises(CaptionerError, match="typo"):
        find_images([tmp_path / "typo"])
