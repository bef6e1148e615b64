"""Turning an encoded photograph into the pixels that an extractor takes."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from vqaprobe_core.arrays import Pixels
from vqaprobe_core.errors import LimitError, VqaProbeError, first_line
from vqaprobe_core.settings import MAX_PIXELS

_MAX_SIDE = 65_535  # as in JPEG; resizing one row of MAX_PIXELS would take gigabytes
THUMBNAIL_SIZE = 224
# Servers decode what clients send, so Pillow's other parsers stay out of reach.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")

# MAX_PIXELS is stricter than the limit that this warning is about.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def open_photo(source: Path | bytes, name: str, size: int | None) -> Image.Image:
    """The upright RGB picture. A JPEG far larger than `size`, if there is one, is decoded at a reduced scale."""
    with _opened(source, name, size) as photo:
        ImageOps.exif_transpose(photo, in_place=True)
        return _as_rgb(photo)


def decoded_pixels(source: Path | bytes, name: str, size: int | None) -> int:
    """How many pixels `open_photo` would decode, going by the header."""
    with _opened(source, name, size) as photo:
        return photo.width * photo.height


@contextmanager
def _opened(source: Path | bytes, name: str, size: int | None) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, "r", _FORMATS) as photo:
            if max(photo.width * photo.height, _tile_pixels(photo)) > MAX_PIXELS or max(photo.size) > _MAX_SIDE:
                raise Image.DecompressionBombError
            if size:
                photo.draft("RGB", (2 * size, 2 * size))
            yield photo
    except Image.DecompressionBombError:
        raise LimitError(f"image {name} has more than {MAX_PIXELS:,} pixels, or {_MAX_SIDE:,} on a side") from None
    except UnidentifiedImageError:
        raise VqaProbeError(f"image {name} is corrupt, or not one of {', '.join(_FORMATS)}") from None
    except Exception as error:  # Pillow's parsers raise many types on damaged files
        raise VqaProbeError(f"cannot read image {name}: {first_line(error)}") from None


def _tile_pixels(photo: Image.Image) -> int:
    """A TIFF is decoded a whole tile at a time, and its tiles may be far larger than the picture."""
    if not isinstance(photo, TiffImagePlugin.TiffImageFile):
        return 0
    return int(photo.tag_v2.get(TiffImagePlugin.TILEWIDTH, 0)) * int(photo.tag_v2.get(TiffImagePlugin.TILELENGTH, 0))


def _as_rgb(photo: Image.Image) -> Image.Image:
    if photo.mode == "F":
        raise ValueError("its pixels are floating-point numbers, whose range is unknown")
    if photo.mode.startswith("I"):  # Pillow's own conversion clips 16-bit values at 255
        photo = Image.fromarray((np.asarray(photo).clip(0, 0xFFFF) >> 8).astype(np.uint8))
    if photo.has_transparency_data:
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    return photo.convert("RGB")


def square_pixels(photo: Image.Image, size: int) -> Pixels:
    """[size, size, 3]. The picture is stretched, since a crop could hide what a question asks about."""
    return np.asarray(photo.resize((size, size), Image.Resampling.BICUBIC))


def thumbnail(photo: Image.Image, size: int = THUMBNAIL_SIZE, quality: int = 80) -> bytes:
    """A JPEG file of at most `size` pixels a side, without the photograph's metadata."""
    small = photo.copy()
    small.thumbnail((size, size))
    small.info.clear()
    encoded = io.BytesIO()
    small.save(encoded, "JPEG", quality=quality)
    return encoded.getvalue()
