"""Static sites: the atlas and the work pages as files for any web host, at the paths where the app serves them."""

import html
import io
import itertools
import json
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from sfumato.arrays import Integers
from sfumato.collection.export.page_serializer import PageSerializer
from sfumato.collection.export.payloads import LayoutPayload
from sfumato.collection.export.redaction import build_redacted_table
from sfumato.collection.export.site_directory import SiteWriter
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.filtering import select_output_rows
from sfumato.collection.features.vectors import SpaceVectors
from sfumato.collection.model.selection import Selection
from sfumato.collection.model.snapshot import check_not_empty
from sfumato.errors import SfumatoError
from sfumato.pictures.transforms import THUMBNAIL_SIDE, WORKING_SHORT_SIDE, SourceImage, encode_jpeg, make_thumbnail
from sfumato.progress import progress_callback, track_progress
from sfumato.similarity.search.neighbours import find_nearest_rows
from sfumato.store.cache import compute_digest
from sfumato.store.paths import STATIC_DIRECTORY
from sfumato.threads import WORKER_COUNT, map_in_threads, run_in_background

PUBLISHED_SPACES = ("style", "subject")
NEIGHBOUR_COUNT = 12
# Beyond this many pairs of works, the neighbour search is approximate and probes `PROBE_COUNT` clusters.
MAX_EXACT_PAIRS = 22_000**2
PROBE_COUNT = 48
PICTURE_BATCH_SIZE = 16
MAX_SIDE_RANGE = range(64, 8001)


class _SpaceData(NamedTuple):
    """The `layout` of the published works in a space, and their `neighbour_indices` from `_find_neighbours`."""

    layout: LayoutPayload
    neighbour_indices: Integers


class _PictureTask(NamedTuple):
    """A picture whose JPEGs must be written.

    Attributes:
        row: Its row in the snapshot.
        source_image: Its original file.
        relative_paths: The paths of the picture and of its thumbnail in the site.
        cache_key: A digest of everything that determines those two files.
    """

    row: int
    source_image: SourceImage
    relative_paths: list[str]
    cache_key: str


def create_public_serializer(
    feature_store: FeatureStore, selection: Selection, columns: Sequence[str] | None
) -> PageSerializer:
    """Return a serialiser that can access only `columns` of the works in `selection`, with file paths redacted."""
    snapshot = feature_store.snapshot
    check_not_empty(snapshot)
    table = build_redacted_table(snapshot, select_output_rows(feature_store, selection), columns)
    return PageSerializer(snapshot, table, feature_store)


def publish_site(
    feature_store: FeatureStore,
    output_directory: Path,
    selection: Selection,
    columns: Sequence[str] | None,
    max_side: int,
    title: str,
    headings: Mapping[str, str],
    overwrite: bool,
) -> int:
    """Write or update a static site in `output_directory`, and return the number of works in it.

    Args:
        feature_store: The collection's features.
        output_directory: A new or empty directory, or an earlier site of this collection.
        selection: The works to publish.
        columns: The columns to publish, or None for the default ones.
        max_side: The maximum width and height of a published picture, in pixels.
        title: The title of the site.
        headings: The heading to display for a column, by column name.
        overwrite: Whether to replace another collection's site, or files that were edited since publication.

    Raises:
        SfumatoError: If `max_side` is out of range, a column cannot be published, or the directory cannot be used.
    """
    if max_side not in MAX_SIDE_RANGE:
        raise SfumatoError(f"max_side must be from {MAX_SIDE_RANGE[0]} to {MAX_SIDE_RANGE[-1]} pixels, got {max_side}.")
    serializer = create_public_serializer(feature_store, selection, columns)
    writer = SiteWriter(output_directory, feature_store.snapshot, overwrite)
    with writer.stage_and_commit():
        public_headings = {name: headings[name] for name in serializer.columns if name in headings}
        site_info = {"title": title, "published": True, "spaces": PUBLISHED_SPACES, "headings": public_headings}
        writer.write_file("api/site.json", _encode_json(site_info))
        # Layouts and neighbours are CPU-bound and the rest is mostly I/O, so the two run concurrently.
        spaces_future = run_in_background(
            lambda: [_compute_space_data(serializer, space) for space in PUBLISHED_SPACES]
        )
        _write_pictures(serializer, writer, max_side)
        _write_atlas(serializer, writer)
        _write_works(serializer, writer, spaces_future)
        _write_static_files(writer, title)
    return len(serializer.rows)


def _write_static_files(writer: SiteWriter, title: str) -> None:
    """Write the app's scripts, style sheets and icons, and its index page with `title`."""
    for path in sorted(STATIC_DIRECTORY.rglob("*.*")):
        if path.name != "index.html":
            writer.write_file(f"static/{path.relative_to(STATIC_DIRECTORY).as_posix()}", path.read_bytes())
    page = (STATIC_DIRECTORY / "index.html").read_text(encoding="utf-8")
    writer.write_file("index.html", page.replace("<title>Sfumato<", f"<title>{html.escape(title)}<").encode())


def _write_atlas(serializer: PageSerializer, writer: SiteWriter) -> None:
    """Write the atlas with its columns and sprite sheets."""
    writer.write_file("api/atlas.json", _encode_json(serializer.serialize_atlas()))
    for index in range(len(serializer.columns)):
        writer.write_file(f"api/columns/{index}.json", _encode_json(serializer.serialize_column(index)))
    for index in range(len(serializer.sprite_sheet_fingerprints)):
        writer.write_file(f"api/sheets/{index}.jpg", serializer.render_sprite_sheet(index))


def _write_works(serializer: PageSerializer, writer: SiteWriter, spaces_future: Future[list[_SpaceData]]) -> None:
    """Write each work's page. Then wait for `spaces_future`, and write the layouts and each work's neighbours."""
    picture_ids = serializer.snapshot.images.picture_ids[serializer.rows].tolist()
    work_count = len(picture_ids)
    # Each caption is encoded once, although it appears in many neighbour lists.
    encoded_captions = []
    works = zip(serializer.rows.tolist(), picture_ids, strict=True)
    for row, picture_id in track_progress(works, work_count, "Writing the works' pages"):
        writer.write_file(f"api/works/{picture_id}/about.json", _encode_json(serializer.serialize_work(row)))
        encoded_captions.append(_encode_json(serializer.serialize_caption(row)))

    for space, space_data in zip(PUBLISHED_SPACES, spaces_future.result(), strict=True):
        writer.write_file(f"api/layouts/{space}.json", _encode_json(space_data.layout))
        neighbour_lists = zip(picture_ids, space_data.neighbour_indices.tolist(), strict=True)
        for picture_id, indices in track_progress(neighbour_lists, work_count, f"Listing neighbours in {space}"):
            array_items = b",".join([encoded_captions[index] for index in indices if index >= 0])
            writer.write_file(f"api/works/{picture_id}/neighbours/{space}.json", b"[%b]" % array_items)


def _compute_space_data(serializer: PageSerializer, space: str) -> _SpaceData:
    """Compute the layout and the nearest neighbours of the published works in `space`."""
    with progress_callback(lambda *_: None):  # A callback suppresses the progress bar, which would be a second one.
        layout = serializer.serialize_layout(space)
        return _SpaceData(layout, _find_neighbours(serializer.feature_store, space, serializer.rows))


def _find_neighbours(feature_store: FeatureStore, space: str, rows: Integers) -> Integers:
    """Return the nearest neighbours of each of `rows` as indices into `rows`, padded with -1. Cache them on disk."""
    snapshot = feature_store.snapshot
    space_vectors = SpaceVectors(feature_store, space)
    cache_key = snapshot.encoder_config, space_vectors.fingerprint, compute_digest(snapshot.images.row_keys[rows])

    def search_neighbours() -> Integers:
        vectors = space_vectors.vectors[rows]
        return find_nearest_rows(vectors, np.arange(len(rows)), NEIGHBOUR_COUNT, MAX_EXACT_PAIRS, PROBE_COUNT)[0]

    return snapshot.cache.get_or_compute_array(f"a site's neighbours in {space}", cache_key, search_neighbours)


def _write_pictures(serializer: PageSerializer, writer: SiteWriter, max_side: int) -> None:
    """Write the picture and thumbnail of each work whose files are missing or out of date, encoding in parallel."""
    snapshot = serializer.snapshot
    sizes = snapshot.images.frame[["pixel_width", "pixel_height"]].to_numpy()
    # The thumbnail of such a small picture has its full resolution.
    is_small = (sizes.max(axis=1) <= min(max_side, THUMBNAIL_SIDE)) & (sizes.min(axis=1) <= WORKING_SHORT_SIDE)
    tasks = _plan_picture_tasks(serializer, writer, max_side)

    def encode_batch(batch: Sequence[_PictureTask]) -> list[tuple[bytes, bytes]]:
        thumbnails = snapshot.read_thumbnails([task.row for task in batch])
        return [
            _encode_picture(task.source_image, thumbnail, max_side, is_small[task.row])
            for task, thumbnail in zip(batch, thumbnails, strict=True)
        ]

    batches = itertools.batched(tasks, PICTURE_BATCH_SIZE, strict=False)
    encoded_batches = map_in_threads(encode_batch, batches, WORKER_COUNT, buffer_size=WORKER_COUNT)
    jpeg_pairs = track_progress(itertools.chain.from_iterable(encoded_batches), len(tasks), "Publishing")
    for task, jpeg_pair in zip(tasks, jpeg_pairs, strict=True):
        for relative_path, jpeg in zip(task.relative_paths, jpeg_pair, strict=True):
            writer.write_file(relative_path, jpeg, task.cache_key)


def _plan_picture_tasks(serializer: PageSerializer, writer: SiteWriter, max_side: int) -> list[_PictureTask]:
    """Register the up-to-date picture files with `writer` for reuse, and return a task for each other picture."""
    snapshot = serializer.snapshot
    picture_ids = snapshot.images.picture_ids.tolist()
    tasks = []
    for row, source_image in zip(serializer.rows.tolist(), snapshot.get_source_images(serializer.rows), strict=True):
        relative_paths = [f"api/works/{picture_ids[row]}/{name}.jpg" for name in ("picture", "thumbnail")]
        cache_key = compute_digest((source_image.content_hash, source_image.crop, max_side))
        # Each call registers its file, so this must not short-circuit.
        is_reused = [writer.try_reuse_file(relative_path, cache_key) for relative_path in relative_paths]
        if not all(is_reused):
            tasks.append(_PictureTask(row, source_image, relative_paths, cache_key))
    return tasks


def _encode_picture(source_image: SourceImage, thumbnail: bytes, max_side: int, is_small: bool) -> tuple[bytes, bytes]:
    """Return a picture and its thumbnail as JPEGs within `max_side`. If `is_small`, `thumbnail` serves as both."""
    if is_small:
        # A replaced file must stop the publication even though its pixels are not needed.
        source_image.verify_content()
        return thumbnail, thumbnail
    if max_side < THUMBNAIL_SIDE:
        thumbnail = make_thumbnail(np.asarray(Image.open(io.BytesIO(thumbnail))), max_side)
    return encode_jpeg(source_image.load_for_display(max_side)), thumbnail


def _encode_json(value: object) -> bytes:
    """Return `value` as compact JSON."""
    return json.dumps(value, separators=(",", ":")).encode()
