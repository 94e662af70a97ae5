"""Compute and store each picture's content hash, thumbnail and features."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path

from sfumato.arrays import Floats, Pixels
from sfumato.collection.features.commits import commit_in_batches
from sfumato.collection.model.locations import get_local_path, read_file_stat_signature
from sfumato.encoders.pipeline import encode_stream
from sfumato.encoders.registry import DEFAULT_ENCODER, DEFAULT_PATCH_ENCODER, get_encoder
from sfumato.errors import PictureError
from sfumato.pictures.borders import Crop
from sfumato.pictures.transforms import SourceImage, compute_content_hash, load_working_image, make_thumbnail
from sfumato.progress import track_progress
from sfumato.similarity.search.patches import PatchFeatures, compress_patch_tokens
from sfumato.store.database import Database
from sfumato.store.features import (
    PATCH_FEATURES_CONFIG,
    EncoderConfig,
    mark_analysed,
    write_features,
    write_thumbnail,
)
from sfumato.store.pictures import PictureRow
from sfumato.threads import WORKER_COUNT, map_in_threads


@dataclass
class IngestItem:
    """One file that is being ingested. Each step fills in more attributes, or sets `problem`."""

    # The path or URL under which the file is stored, and the local file that holds its bytes.
    location: str
    path: Path
    directory_label: str = ""
    # Whether the user named the file itself, rather than a directory that contains it.
    is_explicit: bool = False
    stat_signature: str | None = None
    content_hash: str = ""
    # A user's crop, or None to detect the border.
    crop: str | None = None
    needs_encoding: bool = True
    problem: str | None = None
    # The original's width and height, and the crop that was applied.
    size_and_crop: tuple[int, int, str] = (0, 0, "")
    thumbnail: bytes = b""
    features: Floats | None = None
    patch_features: PatchFeatures | None = None

    @property
    def crop_key(self) -> str:
        """The key under which the thumbnail and the features are stored."""
        return f"{self.content_hash} {self.crop}" if self.crop else self.content_hash


def hash_and_encode_items(
    items: list[IngestItem], encoder_config: EncoderConfig | None, stored_crop_keys: Container[str]
) -> Iterator[IngestItem]:
    """Hash `items`, and pass them to `encode_items`. Only the first item with each new crop key is decoded."""

    def iter_hashed_items() -> Iterator[IngestItem]:
        seen_keys = set()
        for item in map_in_threads(_hash_item, items, WORKER_COUNT, buffer_size=2 * WORKER_COUNT):
            item.needs_encoding = item.crop_key not in stored_crop_keys and item.crop_key not in seen_keys
            seen_keys.add(item.crop_key)
            yield item

    return encode_items(iter_hashed_items(), encoder_config, len(items))


def _hash_item(item: IngestItem) -> IngestItem:
    """Set the stat signature and the content hash of `item`, or its problem, and return it."""
    item.stat_signature = read_file_stat_signature(item.path)
    try:
        item.content_hash = "" if item.problem else compute_content_hash(item.path)
    except PictureError as error:
        item.problem = error.cause
    return item


def encode_items(
    items: Iterable[IngestItem], encoder_config: EncoderConfig | None, item_count: int
) -> Iterator[IngestItem]:
    """Yield `items` in order with their thumbnails and, unless `encoder_config` is None, their features."""

    def attach_features(item: IngestItem, features: list[Floats] | None) -> IngestItem:
        item.features = features[0] if features else None
        item.patch_features = compress_patch_tokens(features[1]) if features and len(features) > 1 else None
        return item

    if encoder_config is None:
        return (item for item, _ in map_in_threads(_decode_item, items, WORKER_COUNT, buffer_size=2 * WORKER_COUNT))
    encoders = [get_encoder(encoder_config.encoder)]
    if encoders[0] == DEFAULT_ENCODER:
        encoders.append(DEFAULT_PATCH_ENCODER)
    return starmap(attach_features, encode_stream(items, _decode_item, encoders, encoder_config.precision, item_count))


def _decode_item(item: IngestItem, _short_side: int = 0) -> tuple[IngestItem, Pixels | None]:
    """Set the size and the thumbnail of `item`, and return it with its pixels, or with None if it is not encoded."""
    if item.problem or not item.needs_encoding:
        return item, None
    try:
        image = load_working_image(item.path, Crop.parse(item.crop) if item.crop else None)
    except PictureError as error:
        item.problem = error.cause
        return item, None
    # The pixels of a file that changed after hashing would be stored under the wrong hash.
    if item.stat_signature and read_file_stat_signature(item.path) != item.stat_signature:
        item.problem = "changed while it was being read; add it again"
        return item, None
    item.size_and_crop = image.width, image.height, str(image.crop)
    item.thumbnail = make_thumbnail(image.pixels)
    return item, image.pixels


def store_encoded_item(database: Database, item: IngestItem, encoder_config: EncoderConfig) -> None:
    """Write whichever of the thumbnail, the features and the patch features `item` has."""
    if item.thumbnail:
        write_thumbnail(database, item.crop_key, item.size_and_crop, item.thumbnail)
    if item.features is not None:
        write_features(database, item.crop_key, encoder_config, item.features)
        mark_analysed(database, item.crop_key)
    if item.patch_features is not None:
        write_features(database, item.crop_key, PATCH_FEATURES_CONFIG, item.patch_features)


def encode_stored_pictures(
    database: Database, collection_directory: Path, pictures: list[PictureRow], encoder_config: EncoderConfig
) -> list[PictureError]:
    """Encode and store known `pictures`, and return an error for each file that is unreadable or has changed."""

    def build_verified_item(picture: PictureRow) -> IngestItem:
        location = str(picture.path)
        path = get_local_path(collection_directory, location)
        item = IngestItem(
            location,
            path,
            stat_signature=read_file_stat_signature(path),
            content_hash=picture.content_hash,
            crop=picture.crop,
        )
        try:
            SourceImage(path, picture.content_hash, Crop()).verify_content()
        except PictureError as error:
            item.problem = error.cause
        return item

    errors: list[PictureError] = []

    def write_result(item: IngestItem) -> None:
        store_encoded_item(database, item, encoder_config)
        if item.problem:
            errors.append(PictureError(item.location, item.problem))

    # Identical files are encoded once. Existing files sort last, so that they replace missing ones in the dictionary.
    pictures = sorted(pictures, key=lambda picture: get_local_path(collection_directory, str(picture.path)).exists())
    unique_pictures = sorted({(picture.content_hash, picture.crop): picture for picture in pictures}.values())
    if not unique_pictures:
        return errors
    items = map_in_threads(build_verified_item, unique_pictures, WORKER_COUNT, buffer_size=2 * WORKER_COUNT)
    encoded_items = encode_items(items, encoder_config, len(unique_pictures))
    commit_in_batches(database, track_progress(encoded_items, len(unique_pictures), "Analysing"), write_result)
    return errors
