"""Filling an image store from feature files, one image in memory at a time."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import h5py
import numpy as np
from PIL import Image
from tqdm import tqdm

from vqaprobe_core.arrays import Floats, Indices
from vqaprobe_core.data_settings import ImportSettings
from vqaprobe_core.errors import NotFoundError, VqaProbeError
from vqaprobe_core.feature_profile import ChannelProfile, same_origin
from vqaprobe_core.folders import drafting, read_text
from vqaprobe_core.image_ids import PhotoFolder, short_id
from vqaprobe_core.photos import THUMBNAIL_SIZE, open_photo, thumbnail
from vqaprobe_core.settings import MAX_PIXELS
from vqaprobe_core.store import NO_LABEL, STORE, Extractor, ImageStore, StoredImage, StoreWriter
from vqaprobe_models.feature_files.hdf5 import read_hdf5
from vqaprobe_models.feature_files.row import OnError, Row, left_out
from vqaprobe_models.feature_files.tsv import read_tsv

_OPENING_ROWS = 9  # they vote on the feature size, since a row cut short can look like narrower features
_OVERHANG = 0.05  # of the picture, that a box may reach past its edge


def import_features(
    files: Sequence[Path], target: Path, settings: ImportSettings, on_error: OnError, overwrite: bool = False
) -> ImageStore:
    """A damaged row, or a later row of the same image, goes to `on_error` and is left out."""
    for path in files:
        if not path.is_file():
            raise NotFoundError(f"{path} does not exist, or is not a file")
    label_names = _read_label_names(settings.labels) if settings.labels else []
    photos = PhotoFolder(settings.photos) if settings.photos else None
    with drafting(target, STORE, overwrite) as draft:
        readers = (_opened(path, on_error) for path in files)
        first = next(readers)
        size = first[0]
        converter, writer = _Converter(size, label_names, photos, on_error), StoreWriter(draft, Extractor("", "", size))
        profiles = []
        for path, (file_size, rows) in zip(files, chain([first], readers), strict=True):
            if file_size != size:
                raise VqaProbeError(f"{path} has {file_size} features a region, but {files[0]} has {size}")
            own = ChannelProfile(size)
            writer.append(converter.images(tqdm(rows, path.name, unit=" images", disable=None), own))
            if not own.images:
                raise VqaProbeError(f"no row of {path} could be imported")
            profiles.append(own.fingerprint())
            if not settings.origin and not same_origin(profiles[0], profiles[-1]):
                raise VqaProbeError(
                    f"by their values, {files[0]} and {path} come from different networks: "
                    "import them apart, or name the one network with --origin"
                )
        writer.finish(label_names, _extractor(settings.origin, files[0], converter.profile, size))
    return ImageStore(target)


def _read_label_names(path: Path) -> list[str]:
    """A line may list synonyms, of which the first is kept. Class numbers do not count a background class."""
    names = [line.partition(",")[0].strip(' \t"') for line in read_text(path).rstrip().splitlines()]
    if not names or "" in names:
        raise VqaProbeError(f"line {[*names, ''].index('') + 1} of {path} is blank, and each line must name one class")
    return names[1:] if names[0] == "__background__" else names


def _opened(path: Path, on_error: OnError) -> tuple[int, Iterator[Row]]:
    """A file's feature size and its rows."""
    rows = (read_hdf5 if h5py.is_hdf5(path) else read_tsv)(path, on_error)
    opening = list(islice(rows, _OPENING_ROWS))
    sizes = Counter(row.features.shape[1] for row in opening if row.features.size)
    if not sizes:
        raise VqaProbeError(f"no row of {path} could be read")
    return max(sizes, key=lambda size: (sizes[size], size)), chain(opening, rows)


def _extractor(origin: str | None, path: Path, profile: ChannelProfile, size: int) -> Extractor:
    if origin:
        return Extractor(origin, hashlib.sha256(f"imported {origin} {size}".encode()).hexdigest()[:12], size)
    return Extractor(f"the network behind {path.name}", profile.fingerprint(), size)


class _Converter:
    """Checks rows, and gives them the store's boxes, labels and thumbnails."""

    def __init__(self, size: int, label_names: Sequence[str], photos: PhotoFolder | None, on_error: OnError) -> None:
        self._size, self._label_names, self._photos, self._on_error = size, label_names, photos, on_error
        self._places: dict[str, str] = {}  # of the images so far
        self.profile = ChannelProfile(size)

    def images(self, rows: Iterable[Row], file_profile: ChannelProfile) -> Iterator[StoredImage]:
        for row in rows:
            try:
                image = self._image(row)
            except ValueError as error:
                self._on_error(left_out(row.place, row.image_id, error))
                continue
            self._places[short_id(row.image_id)] = row.place
            self.profile.add(image.features)
            file_profile.add(image.features)
            yield image

    def _image(self, row: Row) -> StoredImage:
        count, size = row.features.shape
        if not row.image_id or not row.image_id.isprintable():
            raise ValueError("its id is blank or garbled")
        if earlier := self._places.get(short_id(row.image_id)):
            raise ValueError(f"the id is repeated, and {earlier} is kept")
        if size != self._size:
            raise ValueError(f"its regions have {size} features, not {self._size}: it is cut short or damaged")
        if row.boxes.shape != (count, 4) or (row.classes is not None and len(row.classes) != count):
            raise ValueError(f"its boxes or classes do not fit its {count} regions")
        real = row.features.any(axis=1) | row.boxes.any(axis=1)  # an array pads with zeros
        if not real.any() or not np.isfinite(row.features).all():
            raise ValueError("its features are empty, or not all finite numbers")
        labels = self._labels(row)[real] if self._label_names else None
        boxes, small = self._boxes(row), self._thumbnail(row)
        return StoredImage(row.image_id, row.features[real], boxes[real], labels, small)

    def _labels(self, row: Row) -> Indices:
        if row.classes is None:
            raise VqaProbeError(f"{row.place} has no classes (objects_id or cls_score) for --labels to name")
        if (highest := row.classes.max()) >= len(self._label_names):
            raise VqaProbeError(f"{row.place} has class {highest}, but --labels names only {len(self._label_names):,}")
        return np.maximum(row.classes, NO_LABEL)

    def _boxes(self, row: Row) -> Floats:
        width, height = row.extent or self._photo_extent(row)
        sides = np.array([width, height, width, height], np.float32)
        if not (np.abs(row.boxes - sides / 2) < (0.5 + _OVERHANG) * sides).all():
            raise ValueError(f"its boxes do not lie within a picture {width:g} wide and {height:g} high")
        if (row.boxes[:, 2:] < row.boxes[:, :2]).any():
            raise ValueError("its boxes are not left, top, right, bottom")
        return (row.boxes / sides).clip(0, 1)

    def _photo_extent(self, row: Row) -> tuple[float, float]:
        if self._photos is None:
            raise VqaProbeError(f"{row.place} has boxes in pixels but no picture size: pass the originals as --photos")
        try:
            return _photo(self._photos, row, MAX_PIXELS).size
        except VqaProbeError as error:
            raise ValueError(f"its picture's size is unknown: {error}") from None

    def _thumbnail(self, row: Row) -> bytes:
        try:
            return thumbnail(_photo(self._photos, row, THUMBNAIL_SIZE)) if self._photos else b""
        except VqaProbeError as error:
            self._on_error(f"{error}; its features are kept, without a thumbnail")
            return b""


def _photo(photos: PhotoFolder, row: Row, size: int) -> Image.Image:
    file = photos.file(photos.index.position(row.image_id))
    return open_photo(file, str(file), size)
