import io
import os
import struct
import subprocess
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from captioner.data.folders import find_images
from captioner.data.image_files import FORMATS, IMAGE_SUFFIXES
from captioner.data.images import View, is_corrected, load_image, open_image
from captioner.errors import CaptionerError
from profiles import grey_profile, swapped_profile

pillow_heif.register_heif_opener()  # to write such files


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


@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [
        *(("<u2", 0, 2**bits - 1) for bits in (8, 10, 12, 14)),
        *(("i4", 0, 255), ("i4", 0, 2**20), ("i4", -1024, 3071)),
        *(("f4", 0, 255), ("f4", 0, 65535), ("f4", 0, 1.02), ("f4", -1, 1)),
    ],
)
def test_deep_greys_are_scaled_by_their_real_range(dtype, black, white):
    grey = scene().convert("L").point(lambda value: min(2 * value, 255))
    values = black + np.asarray(grey, float) / 255 * (white - black)
    content = saved(Image.fromarray((values if dtype == "f4" else values.round()).astype(dtype)), "TIFF")
    assert distance(content, grey) < 0.1
    assert is_corrected(content)


def test_a_deep_grey_has_one_range_in_all_its_bands_and_keeps_its_exposure():
    values = np.full((1500, 1000), 200, "<u2")
    values[-300:] = 2048
    pixels = load_image(Image.fromarray(values), 30)
    assert (pixels[0, 0, 0], pixels[-1, 0, 0]) == (12, 128)
    holed = Image.fromarray(np.array([[np.nan, 0.5, np.inf]] * 3, "f4"))
    assert load_image(holed, 3)[0, :, 0].tolist() == [0, 128, 255]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_a_colour_profile_is_honoured(kind):
    content = saved(scene(), kind, icc_profile=swapped_profile())
    assert distance(content, Image.merge("RGB", scene().split()[::-1])) < 3
    assert is_corrected(content)


def test_profiles_of_palettes_greys_and_transparent_images():
    blue = Image.new("RGBA", (8, 8), "blue")
    for image in (blue, blue.convert("RGB").convert("P")):
        assert load_image(saved(image, "PNG", icc_profile=swapped_profile()), 1).tolist() == [[[255, 0, 0]]]
    linear = saved(Image.new("L", (8, 8), 55), "PNG", icc_profile=grey_profile(gamma=1))
    assert np.abs(load_image(linear, 1) - 128.0).max() <= 1  # sRGB's 128 is 21.6% of white's light


def test_srgb_and_unusable_profiles_change_no_pixel():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for profile in (srgb, b"damaged", swapped_profile()[:200], grey_profile(gamma=1)):
        content = saved(scene(), "PNG", icc_profile=profile)
        assert (distance(content, scene()), is_corrected(content)) == (0, False)


@pytest.mark.parametrize("kind", [*FORMATS, "MPO"])
def test_every_format_is_read_and_all_its_suffixes_are_taken(kind):
    frames = dict(save_all=True, append_images=[scene()]) if kind == "MPO" else {}
    assert distance(saved(scene(), kind, **frames), scene()) < 5
    suffixes = {suffix for suffix, name in Image.registered_extensions().items() if name == kind}
    assert suffixes <= IMAGE_SUFFIXES


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("lost", [1, 2])
def test_a_jpeg_needs_no_end_marker(progressive, lost):
    content = saved(scene(), "JPEG", progressive=progressive)
    assert np.array_equal(load_image(content[:-lost], 32), load_image(content, 32))


def test_long_or_damaged_metadata_is_passed_over():
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "x" * 2_000_000, zip=True)
    long = saved(scene(), "PNG", pnginfo=text, icc_profile=swapped_profile())
    assert distance(long, Image.merge("RGB", scene().split()[::-1])) < 1
    assert distance(saved(scene(), "PNG", dpi=(72, 72)).replace(b"pHYs\0", b"pHYs\1"), scene()) == 0
    assert distance(saved(scene(), "PNG", exif=b"Exif\0\0not a TIFF header"), scene()) == 0


def test_an_avif_whose_alpha_has_its_own_property_map():
    image = scene().convert("RGBA")
    image.paste((0, 0, 0, 0), (0, 0, 48, 64))
    whole = saved(image, "AVIF")
    avif = bytearray(whole)
    start = avif.index(b"ipma") - 4
    second = start + 19 + avif[start + 18]  # past the first item's id, count and properties
    end = start + int.from_bytes(avif[start : start + 4])
    avif[second:second] = struct.pack(">I4sII", 16 + end - second, b"ipma", 0, 1)
    avif[start : start + 16] = struct.pack(">I4sII", second - start, b"ipma", 0, 1)
    iloc = avif.index(b"iloc")
    for place in (avif.index(b"meta") - 4, avif.index(b"iprp") - 4, iloc + 18, iloc + 32):  # sizes, offsets
        avif[place : place + 4] = (int.from_bytes(avif[place : place + 4]) + 16).to_bytes(4)
    assert np.array_equal(load_image(bytes(avif), 32), load_image(whole, 32))
    assert load_image(whole, 32)[:, :12].min() == 255


def test_open_files_and_names_are_sources(tmp_path):
    path = tmp_path / "photo.png"
    scene().save(path)
    with path.open("rb") as file:
        assert [distance(source, scene()) for source in (file, file, str(path))] == [0, 0, 0]
        assert not file.closed
    with pytest.raises(CaptionerError, match=r"photo\.png.*has been closed"):
        load_image(file, 32)
    with path.open() as text, pytest.raises(CaptionerError, match="'rb'"):
        load_image(text, 32)


def test_the_library_leaves_pillows_settings_alone():
    script = """
import sys, warnings
import numpy
from PIL import Image
def settings():
    return Image.MAX_IMAGE_PIXELS, Image.core.get_block_size(), list(warnings.filters), "HEIF" in Image.OPEN
Image.MAX_IMAGE_PIXELS = 10_000
before = settings()
from captioner.data.images import load_image
assert load_image(sys.stdin.buffer, 8).shape == (8, 8, 3)
assert settings() == before
"""
    subprocess.run([sys.executable, "-c", script], input=saved(scene(), "HEIF"), check=True)


def test_transparency_shows_white():
    assert load_image(saved(Image.new("RGBA", (8, 8), (9, 9, 9, 0)), "PNG"), 4).min() == 255
    assert load_image(saved(Image.new("P", (8, 8)), "PNG", transparency=0), 4).min() == 255


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF"])
@pytest.mark.parametrize("share", [0, 0.02, 0.7])
def test_a_cut_off_file_is_named(tmp_path, kind, share):
    content = saved(scene(300, 200), kind)
    (tmp_path / "cut.jpg").write_bytes(content[: int(len(content) * share)])
    with pytest.raises(CaptionerError, match=r"cut\.jpg.* is damaged"):
        load_image(tmp_path / "cut.jpg", 32)


def test_shrinking_in_bands_leaves_no_seams():
    large = Image.effect_noise((1501, 1403), 60).convert("RGB")
    assert distance(large, large.reduce(1403 // 400), size=200) == 0


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(CaptionerError, match=r"gone\.jpg.*No such file"):
        load_image(tmp_path / "gone.jpg", 32)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused(tmp_path):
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
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_huge_images_take_turns(tmp_path):
    Image.new("RGBA", (16_320, 12_240), "red").save(tmp_path / "huge.png", compress_level=1)
    script = """
import re, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from captioner.data.images import load_image
from captioner.runtime import startup
startup.in_own_process = True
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


@pytest.mark.skipif(os.name == "nt", reason="links need special rights on Windows")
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
