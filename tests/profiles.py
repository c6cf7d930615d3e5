"""ICC profiles whose effect is known without a colour engine."""

import struct

from PIL import ImageCms


def _srgb():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def swapped_profile():
    """sRGB with its red and blue primaries exchanged."""
    return _srgb().replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")


def grey_profile(gamma):
    curve = struct.pack(">4sIIHH", b"curv", 0, 1, round(gamma * 256), 0)
    tags = struct.pack(">I4sII", 1, b"kTRC", 144, len(curve))
    header = _srgb()[4:128].replace(b"RGB ", b"GRAY")
    return struct.pack(">I", 144 + len(curve)) + header + tags + curve
