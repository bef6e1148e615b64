"""Turning an encoded photograph into the pixels that an extractor takes."""

import io
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from vqaprobe_core.arrays import Pixels
from vqaprobe_core.errors import LimitError, VqaProbeError, first_line

MAX_PIXELS = 64_000_000
THUMBNAIL_SIZE = 224
# Servers decode what clients send, so Pillow's other parsers stay out of reach.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")

# MAX_PIXELS is stricter than the limit that this warning is about.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def open_photo(source: Path | bytes, name: str, size: int) -> Image.Image:
    """The upright RGB picture. A JPEG far larger than `size` is decoded at a reduced scale."""
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, "r", _FORMATS) as photo:
            if photo.width * photo.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            photo.draft("RGB", (2 * size, 2 * size))
            return _as_rgb(ImageOps.exif_transpose(photo))
    except Image.DecompressionBombError:
        raise LimitError(f"image {name} has more than {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise VqaProbeError(f"image {name} is corrupt, or not one of {', '.join(_FORMATS)}") from None
    except Exception as error:  # Pillow's parsers raise many types on damaged files
        raise VqaProbeError(f"cannot read image {name}: {first_line(error)}") from None


def _as_rgb(photo: Image.Image) -> Image.Image:
    if photo.mode.startswith("I"):  # Pillow's own conversion clips 16-bit values at 255
        photo = Image.fromarray((np.asarray(photo).clip(0, 0xFFFF) >> 8).astype(np.uint8))
    if photo.has_transparency_data:
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    return photo.convert("RGB")


def square_pixels(photo: Image.Image, size: int) -> Pixels:
    """[size, size, 3]. The picture is stretched, since a crop could hide what a question asks about."""
    return np.asarray(photo.resize((size, size), Image.Resampling.BICUBIC))


def thumbnail(photo: Image.Image) -> bytes:
    small = photo.copy()
    small.thumbnail((THUMBNAIL_SIZE, THUMBNAIL_SIZE))
    encoded = io.BytesIO()
    small.save(encoded, "JPEG", quality=80)
    return encoded.getvalue()
