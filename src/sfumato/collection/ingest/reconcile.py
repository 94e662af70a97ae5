"""Bring derived data up to date with the files and the decisions, after a change or an interrupted run."""

import os
from pathlib import Path

from sfumato.collection.features.encoder_config import get_or_create_encoder_config
from sfumato.collection.ingest.duplicates import update_duplicate_pairs
from sfumato.collection.ingest.encoding import encode_stored_pictures
from sfumato.collection.ingest.identity import backfill_content_measurements, iter_active_crops
from sfumato.collection.model.encoder_config import select_encoder_config
from sfumato.collection.model.locations import normalize_location, read_file_stat_signature
from sfumato.errors import PictureError, SfumatoError
from sfumato.hints import Hint
from sfumato.pictures import comparison
from sfumato.pictures.discovery import PathLike
from sfumato.store.database import Database, connect_existing_exclusive, transaction
from sfumato.store.features import (
    EncoderConfig,
    delete_derived_data,
    read_encoder_config,
    read_thumbnail,
    write_encoder_config,
)
from sfumato.store.pictures import (
    list_pictures_missing_features,
    list_unused_content_hashes,
    read_content,
    read_files,
    update_file_paths,
    update_picture_crop,
    write_content,
    write_file_problem,
)
from sfumato.store.records import read_catalogues, update_catalogue_source


def reconcile_derived_data(database: Database, collection_directory: Path) -> list[PictureError]:
    """Apply crops, delete unused data, encode the pictures that lack features, and update the duplicate pairs.

    Returns:
        An error for each file that was needed and could not be read. These are also stored as problems.
    """
    with transaction(database):
        apply_crops(database)
        delete_unused_data(database)
    errors = []
    config = read_encoder_config(database)
    if config and (pending_pictures := list_pictures_missing_features(database, config)):
        supported_config = get_or_create_encoder_config(database)
        errors = encode_stored_pictures(database, collection_directory, pending_pictures, supported_config)
    for error in errors:
        write_file_problem(database, str(error.path), "", error.cause)
    update_duplicate_pairs(database, collection_directory)
    return errors


def apply_crops(database: Database) -> None:
    """Set each picture's crop from the active crop decisions."""
    for picture, _, crop in iter_active_crops(database):
        update_picture_crop(database, picture.id, crop)


def delete_unused_data(database: Database) -> None:
    """Delete the thumbnails and features of the contents that no active picture has.

    A 32-pixel downsampled image is kept, by which an edited or renamed file is recognized later.
    """
    backfill_content_measurements(database)
    for content_hash in list_unused_content_hashes(database):
        if content := read_content(database, content_hash):
            downsampled_image = comparison.downsample_thumbnail(read_thumbnail(database, content_hash))
            write_content(database, content._replace(downsampled_image=downsampled_image.tobytes()))
        delete_derived_data(database, content_hash)


def upgrade_encoder(collection_directory: Path) -> EncoderConfig:
    """Encode every picture with this computer's default configuration, and return that configuration.

    The old configuration stays in use until all pictures are encoded.

    Raises:
        SfumatoError: If any file cannot be read. The finished features are kept.
    """
    with connect_existing_exclusive(collection_directory) as database:
        config = select_encoder_config()
        pending_pictures = list_pictures_missing_features(database, config)
        if errors := encode_stored_pictures(database, collection_directory, pending_pictures, config):
            advice = f"Bring back, relink or remove the {len(errors):,} files that cannot be read, and"
            hint = Hint(
                cli=f"{advice} run `sfumato upgrade` again; finished work is kept.",
                python=f"{advice} call `Collection.upgrade()` again; finished work is kept.",
                app=f"{advice} press “Analyse again” under Collection; finished work is kept.",
            )
            raise SfumatoError(f"{errors[0].message}.", hint)
        with transaction(database):
            write_encoder_config(database, config)
        reconcile_derived_data(database, collection_directory)
    return config


def relink_files(collection_directory: Path, old_directory: PathLike, new_directory: PathLike) -> dict[str, int]:
    """Point the files under `old_directory` to those with the same relative path and size under `new_directory`.

    The next `add` verifies their content.

    Returns:
        The numbers of files `relinked` and `not_found`.

    Raises:
        SfumatoError: If no file is found.
    """
    old_prefix = normalize_location(old_directory).rstrip(os.sep)
    new_prefix = normalize_location(new_directory).rstrip(os.sep)
    with connect_existing_exclusive(collection_directory) as database:
        files = read_files(database)
        if not any(location.startswith(old_prefix + os.sep) for location in files):
            # A collection from another computer holds paths that this computer would normalize differently.
            old_prefix = str(old_directory).rstrip("/\\")
        candidate_count = 0
        new_locations = {}
        for location, file in files.items():
            if new_path := _replace_prefix(location, old_prefix, new_prefix):
                candidate_count += 1
                if str(new_path) not in files and _has_stored_size(new_path, file.stat_signature):
                    new_locations[location] = str(new_path)
        if not new_locations:
            raise SfumatoError(
                f"None of the {candidate_count} files added from {old_directory} is in {new_directory}.",
                "Check both paths.",
            )
        with transaction(database):
            update_file_paths(database, new_locations)
            for source in {catalogue.source for catalogue in read_catalogues(database)}:
                new_path = _replace_prefix(source, old_prefix, new_prefix)
                if new_path and new_path.exists():
                    update_catalogue_source(database, source, str(new_path))
    return {"relinked": len(new_locations), "not_found": candidate_count - len(new_locations)}


def _replace_prefix(location: str, old_prefix: str, new_prefix: str) -> Path | None:
    """Return `location` moved to `new_prefix`, or None if it is not under `old_prefix`. Either separator may occur."""
    remainder = location.removeprefix(old_prefix)
    separator = remainder[:1]
    if remainder == location or separator not in ("/", "\\"):
        return None
    return Path(new_prefix, *remainder.split(separator))


def _has_stored_size(path: Path, stored_signature: str | None) -> bool:
    """Return whether `path` exists and has the size in `stored_signature`, if there is one."""
    signature = read_file_stat_signature(path)
    if not signature:
        return False
    return not stored_signature or signature.split()[0] == stored_signature.split()[0]
