"""Mending, in memory, the faults that viewers overlook and Pillow's decoders refuse."""

import io
import struct
import zlib
from collections.abc import Iterator

from PIL import JpegImagePlugin

JPEG_START, JPEG_END = b"\xff\xd8", b"\xff\xd9"
PNG_START = b"\x89PNG\r\n\x1a\n"
PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"eXIf", b"IEND")


def repairs(content: bytes) -> Iterator[bytes]:
    """Versions of an image file that may decode where it did not, the most faithful first."""
    if content.startswith(JPEG_START) and _has_every_pixel(content):
        yield content + JPEG_END
    elif content.startswith(PNG_START):  # its metadata may be damaged, or longer than Pillow allows
        yield _png_with_only(content, (*PNG_PIXEL_CHUNKS, b"iCCP"))
        yield _png_with_only(content, PNG_PIXEL_CHUNKS)
    elif content[4:12] == b"ftypavif":
        yield _avif_with_one_property_map(content)
    elif content[4:12] == b"ftypavis":  # a sequence has its frames in tracks, and needs no cover image
        yield content.replace(b"meta", b"free", 1).replace(b"avif", b"avis", 1)


def _has_every_pixel(jpeg: bytes) -> bool:
    """A decoder that runs out of data reads on into what follows, so its picture depends on that."""
    pictures = set()
    for filler in (b"", bytes(range(255)) * 4):
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(jpeg + filler + JPEG_END))
        image.draft(None, (1, 1))
        pictures.add(image.tobytes())
    return len(pictures) == 1


def _png_with_only(png: bytes, kinds: tuple[bytes, ...]) -> bytes:
    chunks, start = [PNG_START], len(PNG_START)
    while start + 8 <= len(png):
        length, kind = struct.unpack_from(">I4s", png, start)
        end = start + 12 + length
        is_intact = zlib.crc32(png[start + 4 : end - 4]).to_bytes(4) == png[end - 4 : end]
        if kind in kinds and (is_intact or kind.isupper()):  # upper case marks those that pixels need
            chunks.append(png[start:end])
        start = end
    return b"".join(chunks)


def _avif_with_one_property_map(avif: bytes) -> bytes:
    """Some encoders give the alpha plane an `ipma` box of its own, and libavif allows only one.

    The two are joined at their old length, because the file refers to its pixels by their offsets.
    """
    header = struct.Struct(">I4sII")  # length, kind, version and flags, number of entries
    first = avif.index(b"ipma") - 4
    length, kind, flags, entries = header.unpack_from(avif, first)
    second = first + length
    second_length, second_kind, second_flags, second_entries = header.unpack_from(avif, second)
    if (second_kind, second_flags) != (kind, flags):
        return avif
    end = second + second_length
    joined = header.pack(end - first, kind, flags, entries + second_entries)
    joined += avif[first + header.size : second] + avif[second + header.size : end]
    return avif[:first] + joined.ljust(end - first, b"\0") + avif[end:]
