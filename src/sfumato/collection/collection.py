"""The public `Collection` class. Each method delegates to a module of the subpackages.

scripts/generate_python_reference.py builds docs/python.md from these docstrings, with a section for each comment
between the methods.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Unpack

import pandas as pd
from PIL import Image

from sfumato import inference
from sfumato.catalogue.writers import TABLE_SUFFIXES
from sfumato.collection.edits import answers, history, pictures, questions, records, sets
from sfumato.collection.edits.anomalies import FIELD_BY_DOUBT_REASON, dismiss_doubt
from sfumato.collection.edits.answers import ImportReport
from sfumato.collection.export import backups, classifier_columns, dossiers, shortlist, site, tables
from sfumato.collection.export.app_serializer import AppPageSerializer, get_app_serializer
from sfumato.collection.export.page_serializer import PageSerializer
from sfumato.collection.export.vectors import export_vectors
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.filtering import select_rows
from sfumato.collection.features.patches import backfill_patch_features, list_rows_missing_patch_features
from sfumato.collection.ingest import add, catalogues, manifests, reconcile
from sfumato.collection.ingest.add import AddReport
from sfumato.collection.ingest.vectors import import_vectors
from sfumato.collection.model import models
from sfumato.collection.model.locations import PictureReference, resolve_picture_reference
from sfumato.collection.model.notebooks import ModelCard
from sfumato.collection.model.selection import Selection, SelectionOptions
from sfumato.collection.model.snapshot import Snapshot, SnapshotProvider
from sfumato.collection.queries import (
    anomalies,
    artists,
    attribution,
    descriptions,
    details,
    heat_maps,
    interpolation,
    maps,
    review,
    search,
    warmup,
)
from sfumato.collection.queries.heat_maps import Explanation
from sfumato.collection.queries.query_images import QueryImage
from sfumato.collection.train import classifier_evaluation, classifiers, ensembles, evaluation, paper_tables, spaces
from sfumato.collection.train.classifier_evaluation import Evaluation
from sfumato.collection.train.configs import ClassifierConfig, ClassifierOptions, SpaceConfig, SpaceOptions
from sfumato.collection.train.space_evaluation import Comparison
from sfumato.pictures.discovery import PathLike, Paths, to_path_list
from sfumato.pictures.transforms import encode_jpeg
from sfumato.store.answers import delete_answer, read_answers, read_sets
from sfumato.store.database import read_revisions, run_query
from sfumato.store.decisions import capture_decision_ids
from sfumato.store.features import read_picture_thumbnail
from sfumato.store.output_files import OutputFile
from sfumato.store.paths import resolve_collection_directory

# A model's name, or the path of its directory.
ModelReference = str | Path

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")


class Collection:
    """A directory that stores the records, features, decisions and models for a set of pictures.

    The original picture files are only ever read. Constructing a `Collection` creates nothing on disk: `add` and
    `create` do. The methods share these conventions:

    - A picture is identified by its `picture_id`, its path or its URL.
    - A classifier or space is identified by its name in `models()`, or by the path of its directory.
    - The "record columns" of a result are the columns of `works(results=False)`.
    - `**selection` takes any of `where={"country": "Italy"}`, `set_name="Spring show"`, `years=(1620, None)` and
      `words="harbour"`. A picture must meet all of them. See [selections](collections.md#selections).
    - An existing output file is replaced if this collection wrote it for the same purpose and it has not changed since,
      or if `overwrite` is true. A picture or catalogue of the collection is never replaced.
    - Besides the errors listed for it, a method raises `SfumatoError` if it needs a collection and there is none, if a
      picture, model, column or set that it is given does not exist, or if an output file has an unsupported suffix or
      must not be replaced. It raises `PictureError` if it has to decode a picture that it is given, and cannot.

    Args:
        path: The collection directory. The default is `SFUMATO_COLLECTION`, or else `sfumato/collection` in the user
            data directory.

    Attributes:
        path: The collection directory.
    """

    def __init__(self, path: PathLike | None = None) -> None:
        self.path = resolve_collection_directory(path)
        self._snapshots = SnapshotProvider(self.path)

    def __repr__(self) -> str:
        return f"Collection({str(self.path)!r})"

    def _get_feature_store(self) -> FeatureStore:
        """Return write access to the derived data of the current snapshot."""
        return FeatureStore(self.snapshot())

    def _resolve_query_image(self, picture: PictureReference) -> QueryImage:
        """Return the query image for `picture`, which may be a file outside the collection."""
        return QueryImage(self._get_feature_store(), picture)

    def _validate_image_output(self, output: PathLike | None, purpose: str, overwrite: bool) -> OutputFile | None:
        """Return `output` as a validated destination for an image, or None if it is None."""
        return OutputFile.from_optional_path(self.path, output, purpose, _IMAGE_SUFFIXES, overwrite)

    # Adding pictures and catalogues

    def create(self) -> None:
        """Create an empty collection at `path`, unless one exists. `add` also does this."""
        add.create_collection(self.path)

    def add(
        self,
        sources: Paths = (),
        catalogue: PathLike | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        encoding: str | None = None,
        dataset: str | None = None,
        ray: str | None = None,
        removed: bool = False,
        titles_first: bool = False,
    ) -> AddReport:
        """Add pictures, encode them, and join the rows of a catalogue to them.

        Calling it again resumes an interrupted run, and picks up changed files. An unreadable picture raises no
        exception, and is listed in the report.

        Args:
            sources: One or more directories, picture files, IIIF URLs or saved IIIF manifests.
            catalogue: A spreadsheet with a row for each work.
            columns: The catalogue column to use for a role, such as `{"artist": "Maker"}`. The roles are `file`,
                `artist`, `qualifier`, `date`, `start`, `end`, `title`, `style`, `place` and `kind`. Roles that are
                omitted are detected.
            encoding: The encoding of a text catalogue that is not Unicode, such as "cp1250".
            dataset: "wikiart", "wikiart21" or "pandora18k", to read the labels from that data set's directory layout.
            ray: The address of a Ray cluster to encode on. Its machines must see the files at the same paths.
            removed: Whether to restore the pictures in `sources` that were removed.
            titles_first: Whether to import the catalogue first, so that the app shows the works before they are
                encoded.

        Returns:
            The file counts, the unreadable files and a summary of each catalogue's join.

        Raises:
            SfumatoError: There is neither a source nor a catalogue, a source does not exist, the catalogue cannot be
                read, `columns` is given without a catalogue or manifest, or `dataset` is given with anything but one
                directory.
        """
        return add.add_sources(
            self.path, to_path_list(sources), catalogue, columns or {}, encoding, dataset, ray, removed, titles_first
        )

    def preview_catalogue(self, path: PathLike, encoding: str | None = None) -> dict[str, Any]:
        """Show how `add` would read a catalogue, without importing it.

        Args:
            path: A spreadsheet or a saved IIIF manifest.
            encoding: The encoding of a text catalogue that is not Unicode.

        Returns:
            A dict with `columns` (the headers), `rows` (the row count), `sample` (the first five rows) and `roles` (the
            column that is detected for each role).

        Raises:
            SfumatoError: The file cannot be read, or is a manifest without pictures.
        """
        return run_query(self.path, add.preview_catalogue, Path(path).expanduser(), encoding)

    def preview_manifest(self, source: str) -> dict[str, Any]:
        """Show the columns and current roles of a IIIF manifest that was added.

        Args:
            source: The manifest's `source` in `catalogues()`.

        Returns:
            A dict with the same keys as the result of `preview_catalogue`.

        Raises:
            SfumatoError: `source` is not a manifest of this collection.
        """
        return run_query(self.path, add.preview_manifest, source)

    def choose_columns(self, source: str, columns: Mapping[str, str]) -> int:
        """Change the column roles of a manifest, and of all others from the same server, without downloading them.

        Args:
            source: The manifest's `source` in `catalogues()`.
            columns: The column to use for each role, as in `add`.

        Returns:
            The number of manifests whose roles changed.

        Raises:
            SfumatoError: `source` is not a manifest of this collection, or `columns` has an unknown role or column.
        """
        return manifests.update_manifest_roles(self.path, source, columns)

    def catalogues(self) -> pd.DataFrame:
        """List the imported catalogues and manifests, oldest first.

        Returns:
            A row for each sheet, with `source`, `sheet`, `rows`, `unjoined` (the number of rows without a picture),
            `columns` (the roles, as text) and `manifest` (whether it is a IIIF manifest).
        """
        return run_query(self.path, catalogues.build_catalogue_summary)

    def forget_catalogue(self, source: PathLike) -> None:
        """Delete the records of a catalogue. Its pictures and their corrections are kept.

        Args:
            source: The catalogue's `source` in `catalogues()`.

        Raises:
            SfumatoError: `source` is not a catalogue of this collection.
        """
        catalogues.remove_catalogue(self.path, source)

    # Maintaining the collection

    def folders(self) -> pd.DataFrame:
        """List the directories that contain the original pictures.

        Returns:
            A row for each directory, with `folder`, `pictures` (the number of files) and `missing` (the number of those
            that are absent).
        """
        return run_query(self.path, review.list_source_directories)

    def relink(self, old: PathLike, new: PathLike) -> dict[str, int]:
        """Update the stored paths of the files in a directory that has moved.

        Files are matched by relative path and size, and are not read. The next `add` checks their content.

        Args:
            old: The previous path of the directory.
            new: Its current path.

        Returns:
            The file counts `relinked` and `not_found`.

        Raises:
            SfumatoError: None of the files that were added from `old` is in `new`.
        """
        return reconcile.relink_files(self.path, old, new)

    def upgrade(self) -> str:
        """Encode every picture with the best encoder setting for this computer.

        The previous setting stays in use until all pictures are encoded, and an interrupted call can be resumed.

        Returns:
            The new setting.

        Raises:
            SfumatoError: An original file cannot be read. The features that were computed are kept.
        """
        return str(reconcile.upgrade_encoder(self.path))

    def lacking_details(self) -> int:
        """Count the pictures that lack the patch features for `similar(picture, region=...)`.

        Returns:
            The number of pictures that `fill_details`, or else the first search by a region, has to encode again.
        """
        return len(list_rows_missing_patch_features(self.snapshot()))

    def fill_details(self) -> int:
        """Compute the patch features that `lacking_details` reports as missing. An interrupted call can be resumed.

        Returns:
            The number of pictures that were encoded.

        Raises:
            SfumatoError: The collection needs `upgrade`, or it lacks features and is read-only.
        """
        return backfill_patch_features(self._get_feature_store())

    def backup(self, path: PathLike) -> None:
        """Write the database, the models and the downloaded pictures to a zip file. Local originals are not included.

        Args:
            path: The file to create.

        Raises:
            SfumatoError: `path` exists.
        """
        backups.write_backup(self.path, Path(path).expanduser())

    def backup_into(self, folder: PathLike) -> Path:
        """Write a backup whose file name contains the current date and time.

        Args:
            folder: The directory in which to create the file.

        Returns:
            The path of the new backup.
        """
        return backups.write_timestamped_backup(self.path, Path(folder).expanduser())

    def restore(self, path: PathLike, replace: bool = False) -> Path | None:
        """Unpack a backup into the collection directory.

        Args:
            path: A file that `backup` wrote.
            replace: Whether to replace an existing collection. Otherwise the directory must be new or empty.

        Returns:
            The path of a backup of the replaced collection, or None if there was none or it had no content.

        Raises:
            SfumatoError: `path` is not a complete backup, the disk lacks space, or the directory is not empty and is
                not a collection that `replace` allows to be replaced.
        """
        return backups.restore_backup(self.path, Path(path).expanduser(), replace)

    # Reading works and pictures

    def works(self, results: bool = True, models: Sequence[str] = ()) -> pd.DataFrame:
        """List every picture with its record and predictions.

        Args:
            results: Whether to include the predictions of the shipped models and of the classifiers trained here.
            models: More classifiers to include. An ensemble, or a classifier on another encoder than the collection's,
                is included only if it is named here.

        Returns:
            A row for each picture, with the [result columns](reference.md#columns).
        """
        return tables.build_works_table(self._get_feature_store(), results, models)

    def roles(self) -> dict[str, str]:
        """Return the column of `works()` that fills each role, such as `artist` or `date`.

        Returns:
            A column name for each role. It is the catalogues' header if they all use the same one, and otherwise the
            name of the field.
        """
        return dict(self.snapshot().images.columns_by_role)

    def thumbnail(self, picture: PictureReference) -> bytes:
        """Return the stored thumbnail of a picture.

        Args:
            picture: A picture in the collection.

        Returns:
            A JPEG image of at most 256 pixels on each side.
        """
        return run_query(
            self.path,
            lambda database: read_picture_thumbnail(database, resolve_picture_reference(database, picture)[1]),
        )

    def picture(self, picture: PictureReference, max_side: int = 1600, cropped: bool = True) -> bytes:
        """Render a picture for display, whatever the format of its file.

        Args:
            picture: A picture in the collection, or any picture file.
            max_side: The maximum length of the longer side, in pixels.
            cropped: Whether to render only the part that is analysed. If so, the thumbnail is used in place of an
                original that is missing or has changed.

        Returns:
            An sRGB JPEG image without metadata.

        Raises:
            PictureError: `cropped` is false, and the original is missing or has changed.
        """
        query_image = QueryImage(FeatureStore(self.exhibit().snapshot), picture)
        return encode_jpeg(query_image.load_for_display(max_side, cropped))

    def sets(self) -> dict[str, list[int]]:
        """Return the saved sets.

        Returns:
            The picture ids in each set, by the name of the set.
        """
        return run_query(self.path, read_sets)

    def save_set(self, name: str, pictures: Iterable[PictureReference]) -> list[int]:
        """Save pictures as a named set, replacing any set of that name.

        Args:
            name: The name of the set.
            pictures: Its members. If there are none, the set is deleted.

        Returns:
            The picture ids that the set had before.

        Raises:
            SfumatoError: `name` is blank.
        """
        return run_query(self.path, sets.save_picture_set, name, pictures)

    # Searching and classifying

    def similar(
        self,
        picture: PictureReference,
        space: ModelReference = "style",
        count: int = 10,
        *,
        region: str | Sequence[float] | None = None,
        **selection: Unpack[SelectionOptions],
    ) -> pd.DataFrame:
        """Find the nearest neighbours of a picture, or the pictures that contain a similar detail.

        Args:
            picture: A picture in the collection, or any picture file.
            space: The space in which to measure distances. It is ignored if `region` is given.
            count: The maximum number of results.
            region: The detail to search for, as the fractions (left, top, right, bottom) or as the text "L,T,R,B".
            **selection: Conditions that the results must meet.

        Returns:
            A row for each match, best first, with `rank`, `distance`, `duplicate` (whether it shows the same painting),
            `photograph` (any photographic artefact that may explain the match) and the record columns. With `region`,
            `score` and `region` (the location of the matching detail) replace `distance` and `photograph`.

        Raises:
            SfumatoError: `count` is less than 1, the collection is empty, `region` is malformed or too small, or the
                picture has no vector in an imported `space`.
        """
        query_image = self._resolve_query_image(picture)
        if region is not None:
            return details.find_similar_details(query_image, region, count, Selection(**selection))
        return search.find_similar_pictures(query_image, space, count, Selection(**selection))

    def search(
        self, text: str, count: int = 10, *, only: Sequence[int] | None = None, **selection: Unpack[SelectionOptions]
    ) -> pd.DataFrame:
        """Find the pictures whose content best matches a description. The first search downloads the text model.

        Args:
            text: The description, such as "a man in armour". Only the first 64 tokens are used.
            count: The maximum number of results.
            only: The picture ids to search among. The default is all of them.
            **selection: Conditions that the results must meet.

        Returns:
            A row for each match, best first, with `rank`, `score` (the cosine similarity) and the record columns.

        Raises:
            SfumatoError: `text` is blank, `count` is less than 1, or the collection is empty.
        """
        return search.search_by_text(self._get_feature_store(), text, count, Selection(only=only, **selection))

    def find(self, text: str) -> list[int]:
        """Find the pictures whose record or file name contains some words, ignoring case and accents.

        Args:
            text: The words, all of which must occur.

        Returns:
            The ids of the matching pictures.
        """
        feature_store = self._get_feature_store()
        rows = select_rows(feature_store, Selection(words=text))
        return feature_store.snapshot.images.picture_ids[rows].tolist()

    def closeness(self, first: PictureReference, second: PictureReference, space: ModelReference = "style") -> float:
        """Measure how close two pictures are, relative to the rest of the collection.

        Args:
            first: The picture from which distances are measured. It does not have to be in the collection.
            second: The picture to compare with it. It does not have to be in the collection.
            space: The space in which to measure distances.

        Returns:
            The fraction of the collection that is no nearer to `first` than `second` is. In a large collection, it is
            estimated from up to 10,000 pictures.
        """
        return search.compute_closeness(self._get_feature_store(), first, second, space)

    def between(
        self, first: PictureReference, second: PictureReference, space: ModelReference = "style", count: int = 5
    ) -> pd.DataFrame:
        """Find the works that are nearest to evenly spaced points on the line between two pictures.

        Args:
            first: The picture at the start of the line.
            second: The picture at the end of the line.
            space: The space in which the line is drawn.
            count: The number of points.

        Returns:
            At most one row for each point, with `rank`, `share` (its position on the line, from 0 to 1) and the record
            columns.

        Raises:
            SfumatoError: `count` is less than 1, or the collection is empty.
        """
        return search.find_pictures_between(self._get_feature_store(), first, second, space, count)

    def classify(self, paths: Paths, model: ModelReference = "styles") -> list[dict[str, Any]]:
        """Call `sfumato.classify` with access to this collection's classifiers.

        Args:
            paths: One or more picture files or directories. They are not added to the collection.
            model: The classifier.

        Returns:
            A dict for each picture, as described for [`classify`](#classify).

        Raises:
            SfumatoError: `paths` contains only directories without pictures.
        """
        return inference.classify(paths, model, self.path)

    def opinions(self, picture: PictureReference) -> list[dict[str, Any]]:
        """Classify a picture with each classifier that was trained here on the collection's own encoder.

        Args:
            picture: A picture in the collection, or any picture file.

        Returns:
            A dict for each classifier, with `model`, `label` (the column that it predicts), `labels` (the three most
            probable, as in `classify`) and `trained_on` (whether it was trained on this picture).
        """
        return classifier_columns.predict_with_user_classifiers(self._resolve_query_image(picture))

    def map(
        self,
        space: ModelReference = "style",
        colour: str | None = None,
        output: PathLike | None = None,
        overwrite: bool = False,
        afresh: bool = False,
    ) -> pd.DataFrame:
        """Return the coordinates of each picture in a two-dimensional t-SNE layout.

        Args:
            space: The space to lay out.
            colour: The column by which `output` is coloured, as in `draw_map`.
            output: A .png or .jpg file to which the image from `draw_map` is written.
            overwrite: Whether to replace any existing `output`.
            afresh: Whether to recompute the layout. Otherwise, new pictures are projected into the stored layout.

        Returns:
            A row for each picture, with `x`, `y` and the record columns.

        Raises:
            SfumatoError: The collection is empty.
        """
        feature_store = self._get_feature_store()
        output_file = self._validate_image_output(output, "a map", overwrite)
        return maps.build_map_table(feature_store, space, colour, afresh, output_file)

    def draw_map(self, space: ModelReference = "style", colour: str | None = None) -> Image.Image:
        """Draw the layout from `map` with thumbnails.

        Args:
            space: The space to lay out.
            colour: The column to colour by. The default is the artist, or the predicted style if no work has a secure
                artist.

        Returns:
            The map as a Pillow image.

        Raises:
            SfumatoError: The collection is empty.
        """
        return maps.render_map_image(self._get_feature_store(), space, colour)

    # Analysing works

    def attribute(
        self,
        picture: PictureReference,
        space: ModelReference = "style",
        date: str | None = None,
        place: str | None = None,
    ) -> dict[str, Any]:
        """Rank the artists of the securely attributed works as candidates for a picture, and estimate its date.

        Only the date and the place in the picture's own record are used as evidence.

        Args:
            picture: A picture in the collection, or any picture file.
            space: The space in which to compare works.
            date: A date, such as "c. 1650", to use instead of the record's.
            place: A country or school to use instead of the record's.

        Returns:
            A dict with these keys:

            - `picture`: the `picture` argument, as a string.
            - `same_work_as`: the id of a picture of which this file is another scan, or None.
            - `artist`: the most probable artist, or None if no candidate is probable enough.
            - `verdict`, `caution`: the conclusion and its limits, as text.
            - `repeats_catalogue`: whether the record already names `artist`.
            - `survives_crop`: whether the attribution holds with the edges cut off, or None if that was not tested.
            - `uses`: which of "date" and "place" were used.
            - `candidates`: up to five dicts with `artist`, `probability` and the supporting `works`, each of which has
              `picture_id`, `path` and `distance`.
            - `artists_known`: the number of artists with a securely attributed work.
            - `date`: a dict with `year`, the interval's `start` and `end`, and its `coverage`, or None.
            - `date_in_career`: the same estimate from the artist's own works, with `artist`, `works`, `median_error`
              and `in_words`, or None.

        Raises:
            SfumatoError: `date` cannot be parsed.
        """
        return attribution.attribute_picture(self._resolve_query_image(picture), space, date, place)

    def attributions(
        self,
        space: ModelReference = "style",
        least: float = 0.3,
        output: PathLike | None = None,
        overwrite: bool = False,
    ) -> pd.DataFrame:
        """List the most probable artist for each work that has no secure one.

        Args:
            space: The space in which to compare works.
            least: The probability that the artist must reach for the work to be listed.
            output: A .csv, .xlsx or .parquet file to which the result is also written.
            overwrite: Whether to replace any existing `output`.

        Returns:
            A row for each picture, most probable first, with `likely_artist`, `artist_probability`, `named` (whether
            `attribute` would name that artist), `repeats_catalogue`, `second_artist`, `likely_year`, `likely_from`,
            `likely_to`, `supporting_works` and the record columns.

        Raises:
            SfumatoError: Fewer than two artists have a securely attributed work.
        """
        output_file = OutputFile.from_optional_path(self.path, output, "attributions", TABLE_SUFFIXES, overwrite)
        return attribution.build_attribution_table(self._get_feature_store(), space, least, output_file)

    def artist(self, name: str) -> dict[str, Any]:
        """Summarise an artist's works, the changes in their style, and the most similar artists.

        Args:
            name: Any spelling of the artist's name, or a part of it.

        Returns:
            A dict with these keys:

            - `name`, `born`, `died`, `life`: the merged name, the years, and the years as text.
            - `works`, `qualified`: the secure works, and those with a qualifier such as "workshop of", in date order.
              Each has `picture_id`, `title`, `date`, `qualifier`, `year`, `typicality` and `likely_date`.
            - `most_typical`, `least_typical`: picture ids.
            - `phases`: up to three periods, each with `first`, `last`, `works`, `picture_id` and `traits`.
            - `changes`: a sentence for each trait that changed significantly over time.
            - `near`: the most similar artists, each with `artist`, `likeness`, `born`, `died`, `life`, `works` and
              `picture_id`.
            - `dating`: how accurately the artist's dated works date each other, or None.
            - `caution`: the limits of the result, as text.

        Raises:
            SfumatoError: `name` matches no artist, or is ambiguous.
        """
        return artists.build_artist_page(self._get_feature_store(), name)

    def describe(self, *pictures: PictureReference) -> dict[str, Any]:
        """Describe the traits of one picture, or compare those of two. It also works without a collection on disk.

        Args:
            *pictures: One or two pictures in the collection, or any picture files.

        Returns:
            For one picture, a dict with `picture`, `traits` (Wölfflin's pairs), `measured` (colour statistics),
            `scales` (the words for the ends of each scale), `palette`, `qualities`, `words`, `photograph` (artefacts of
            the photograph), `summary` and `caution`. For two, a dict with `pictures` (that dict for each), `shared`,
            `differences`, `summary`, `photograph` and `caution`.

        Raises:
            SfumatoError: The number of pictures is not 1 or 2.
        """
        return descriptions.describe_pictures(self.path, self._get_feature_store, pictures)

    def traits(self) -> pd.DataFrame:
        """List the traits of every picture.

        Returns:
            A row for each picture, with `picture_id`, `path` and a column for each [trait](scholars.md#traits).
            Wölfflin's pairs and the colour statistics range from 0 to 1, and the descriptive traits are words.

        Raises:
            SfumatoError: The collection is empty.
        """
        return descriptions.build_trait_listing(self._get_feature_store())

    def explain(
        self,
        *pictures: PictureReference,
        model: ModelReference = "styles",
        label: str | None = None,
        space: ModelReference = "style",
        output: PathLike | None = None,
        overwrite: bool = False,
    ) -> Explanation:
        """Compute heat maps that explain a label or a similarity. It also works without a collection on disk.

        Args:
            *pictures: One picture to explain its label, two to explain their similarity, or an anchor and two
                candidates to explain what puts the first candidate nearer.
            model: The classifier, for one picture.
            label: The label to explain. The default is the most probable one.
            space: The space, for two or three pictures.
            output: A .png or .jpg file to which `Explanation.image()` is written.
            overwrite: Whether to replace any existing `output`.

        Returns:
            The pictures and a heat map for each.

        Raises:
            SfumatoError: The number of pictures is not 1, 2 or 3, or `model` does not have `label`.
        """
        output_file = self._validate_image_output(output, "heat maps", overwrite)
        return heat_maps.explain_pictures(
            self.path, self._get_feature_store, pictures, model, label, space, output_file
        )

    def interpolate(
        self,
        *ends: PictureReference,
        spaces: Sequence[ModelReference] = (),
        steps: int = 9,
        seed: int = 0,
        output: PathLike | None = None,
        overwrite: bool = False,
    ) -> list[list[Image.Image]]:
        """Decode images along the line between two pictures in the latent space of a trained VAE.

        Args:
            *ends: Two pictures, or none to decode random samples.
            spaces: The VAEs. The default is whichever of "vae" and "vae-triplet" have been trained.
            steps: The number of images for each VAE.
            seed: The seed of the random samples.
            output: A .png or .jpg file to which the images are written, in a row for each VAE.
            overwrite: Whether to replace any existing `output`.

        Returns:
            A list of Pillow images for each VAE.

        Raises:
            SfumatoError: The number of pictures is not 0 or 2, `steps` is not from 2 to 100, or a space is not a VAE.
        """
        output_file = self._validate_image_output(output, "a VAE's pictures", overwrite)
        return interpolation.interpolate_pictures(self._get_feature_store(), ends, spaces, steps, seed, output_file)

    # Reviewing

    def problems(self) -> pd.DataFrame:
        """List the files and records that need attention, except those that were dismissed with `keep`.

        Returns:
            A row for each problem, with `problem`, `picture_id`, `where` and `cause`. `problem` is "unreadable",
            "missing", "unjoined row", "no record", "flagged", "unknown date" or "conflict".
        """
        return review.list_problems(self._get_feature_store())

    def doubts(self) -> pd.DataFrame:
        """List the records whose date or artist is doubtful, except those that were dismissed with `keep`.

        Returns:
            A row for each doubt, strongest first, with `reason` ("lifetime", "date" or "atypical"), `strength`,
            `explanation` and the record columns.

        Raises:
            SfumatoError: The collection is empty.
        """
        return anomalies.find_doubts(self._get_feature_store())

    def duplicates(self) -> pd.DataFrame:
        """List the pictures that are scans or crops of the same painting as another picture.

        Returns:
            A row for each picture, with the record columns, sorted by `duplicate_group`.
        """
        return review.build_duplicate_table(self.snapshot())

    def artists(self, everyone: bool = True) -> pd.DataFrame:
        """List the spellings of artists' names, and the name under which each is merged.

        Args:
            everyone: Whether to list every spelling. Otherwise, only those that are merged or were decided on are
                listed.

        Returns:
            A row for each spelling, with `artist_name`, `spelling`, `pictures` (a count), `merged` (whether the artist
            has several spellings) and `by_hand` (whether a decision applies).
        """
        return review.list_artist_spellings(self.snapshot(), everyone)

    def unjoined(self) -> pd.DataFrame:
        """List the catalogue rows that are not joined to a picture.

        Returns:
            A row for each, with `row_id`, `line`, `names` (the file names that it gives), `cause`, `record` (its cells)
            and `suggestions`. For the first 200 rows, `suggestions` has the ids of pictures with a similar file name
            and no record.
        """
        return run_query(self.path, review.build_unjoined_table)

    def retry(self, where: str) -> None:
        """Read an unreadable file or directory again.

        Args:
            where: Its `where` in `problems()`.

        Raises:
            SfumatoError: It is not listed as unreadable, or it is still unreadable.
        """
        add.retry_unreadable(self.path, where)

    # Making and undoing decisions

    def correct(self, picture: PictureReference, column: str, value: str | None) -> None:
        """Correct a value in the record of a picture's work. The catalogue's value is kept beside it.

        Args:
            picture: A picture in the collection.
            column: A field, such as "artist" or "date", or a catalogue column.
            value: The new value, or None to revoke the correction.

        Raises:
            SfumatoError: `column` cannot be corrected, or `value` is longer than 100,000 characters.
        """
        self.correct_all(column, {picture: value})

    def correct_all(self, column: str, values: Mapping[Any, str | None]) -> dict[int, str | None]:
        """Correct one column for several pictures, in one transaction.

        Args:
            column: The column, as in `correct`.
            values: The new value for each picture, or None to revoke its correction.

        Returns:
            The previous correction, or None, for each picture id. Passing it as `values` reverses the call.

        Raises:
            SfumatoError: `column` cannot be corrected, or a value is longer than 100,000 characters.
        """
        return records.correct_values(self.snapshot(), column, values)

    def crop(self, picture: PictureReference, edges: str | Sequence[float] | None) -> None:
        """Set the part of a picture that is analysed, and encode it again. The file is not changed.

        Args:
            picture: A picture in the collection.
            edges: The fractions (left, top, right, bottom), the text "L,T,R,B", or None to trim borders automatically.

        Raises:
            PictureError: The original file cannot be read.
            SfumatoError: `edges` is not a valid crop.
        """
        pictures.crop_picture(self.path, picture, edges)

    def link(self, row_id: int, picture: PictureReference) -> None:
        """Join an unjoined catalogue row to a picture, in place of any other row of that catalogue.

        Args:
            row_id: The `row_id` from `unjoined()`.
            picture: A picture in the collection.

        Raises:
            SfumatoError: The row is not unjoined, or `link` has joined the picture to another row of that catalogue.
        """
        records.link_record(self.path, row_id, picture)

    def merge_artist(self, spelling: str | Sequence[str], same_as: str | None) -> None:
        """Merge one or more spellings into an artist's name.

        Args:
            spelling: The spelling, or several.
            same_as: The artist to merge into. Pass the spelling itself to keep it separate, or None to revoke the
                decision and return to automatic merging.

        Raises:
            SfumatoError: A name matches no artist, or several.
        """
        spellings = [spelling] if isinstance(spelling, str) else spelling
        records.merge_artist_spellings(self.snapshot(), spellings, same_as)

    def set_apart(self, picture: PictureReference) -> None:
        """Mark a picture as not a duplicate of the others in its duplicate group.

        Args:
            picture: A picture in the collection. Nothing happens if it is in no group.

        Raises:
            SfumatoError: All files in the group are identical.
        """
        pictures.mark_not_duplicate(self.snapshot(), picture)

    def remove(self, *references: PictureReference) -> int:
        """Remove pictures from the collection, until `undo` or `add(removed=True)`. Local files are not changed.

        Args:
            *references: Pictures, or directories whose pictures are all removed.

        Returns:
            The number of files that were removed from the collection.

        Raises:
            SfumatoError: A reference matches nothing, in which case no picture is removed.
        """
        return pictures.remove_pictures(self.path, references)

    def keep(self, picture: PictureReference, problem: str) -> None:
        """Dismiss a problem or a doubt, so that it is not listed again.

        Args:
            picture: A picture in the collection, or the path of an unreadable file.
            problem: A `problem` from `problems()` other than "unjoined row", a `reason` from `doubts()`, "duplicate" or
                "likely artist". A doubt returns if the doubted value changes.

        Raises:
            SfumatoError: `problem` cannot be dismissed, the doubted field is empty, or the file is not listed as
                unreadable.
        """
        if problem in FIELD_BY_DOUBT_REASON:
            dismiss_doubt(self.snapshot(), picture, problem)
        else:
            pictures.dismiss_problem(self.path, picture, problem, self.problems)

    def decisions(self) -> pd.DataFrame:
        """List the active decisions.

        Returns:
            A row for each decision, with `decision_id`, `kind`, `picture_id`, `name`, `value`, `made` (a timestamp),
            `conflict` (whether another correction contradicts it) and `path`. `kind` is "correction", "crop", "merge",
            "match", "removal", "keep" or "apart".
        """
        return history.build_decision_table(self.snapshot())

    def deciding(self) -> AbstractContextManager[list[int]]:
        """Capture the ids of the decisions that are made inside a `with` block.

        Returns:
            A context manager whose value is the list of ids, which can be passed to `undo`.
        """
        return capture_decision_ids()

    def undo(self, *decision_ids: int) -> None:
        """Undo decisions, and reactivate those that they replaced.

        Args:
            *decision_ids: Ids from `decisions()` or `deciding()`.

        Raises:
            SfumatoError: An id does not name a decision that can be undone, in which case none is undone.
        """
        history.undo_decisions(self.path, decision_ids)

    # Collecting expert answers

    def triplets(self) -> pd.DataFrame:
        """List the answers to the question of which of two candidates is more similar to an anchor.

        Returns:
            A row for each answer, oldest first, with `answer_id`, the picture ids `anchor`, `first` and `second`,
            `choice` (as in `answer`), `annotator` and `note`.
        """
        return run_query(self.path, read_answers)

    def import_triplets(self, path: PathLike, annotator: str = "", encoding: str | None = None) -> ImportReport:
        """Import answers from a file, except those that are already stored.

        Args:
            path: The portrait paper's JSON file, or a table with the same columns.
            annotator: The annotator for the rows that name none.
            encoding: The encoding of a text file that is not Unicode.

        Returns:
            The numbers of added and already known answers, and the rejected rows.

        Raises:
            SfumatoError: The file cannot be read as answers.
        """
        return run_query(self.path, answers.import_answers, path, annotator, encoding)

    def export_triplets(self, path: PathLike, overwrite: bool = False) -> int:
        """Write every answer to a file that `import_triplets` can read.

        Args:
            path: A .json file, in the portrait paper's format, or a .csv or .xlsx file.
            overwrite: Whether to replace any existing file.

        Returns:
            The number of answers.
        """
        return answers.export_answers(self.path, path, overwrite)

    def answer(
        self,
        anchor: PictureReference,
        first: PictureReference,
        second: PictureReference,
        choice: int,
        annotator: str = "",
        note: str = "",
        receipt: str | None = None,
    ) -> int:
        """Store one answer. It is on disk when the method returns.

        Args:
            anchor: The picture with which the candidates are compared.
            first: The first candidate.
            second: The second candidate.
            choice: 1 if `first` is more similar to the anchor, 2 if `second` is, or 0 for a tie.
            annotator: The name of the person who answered.
            note: A comment on the answer.
            receipt: An idempotency key. A second answer with the same key is not stored.

        Returns:
            The id of the answer.

        Raises:
            SfumatoError: The three pictures are not distinct, or `choice` is not 0, 1 or 2.
        """
        return run_query(self.path, answers.record_answer, (anchor, first, second), choice, annotator, note, receipt)

    def retract(self, answer_id: int) -> None:
        """Delete an answer by its id, if it exists.

        Args:
            answer_id: An id from `answer` or `triplets()`.
        """
        run_query(self.path, delete_answer, answer_id)

    def withdraw(self, receipt: str) -> None:
        """Delete an answer by its idempotency key, if it exists.

        Args:
            receipt: The key that was passed to `answer`.
        """
        run_query(self.path, answers.withdraw_answer, receipt)

    def next_triplets(
        self,
        count: int = 20,
        chosen: bool = True,
        annotator: str = "",
        space: ModelReference = "style",
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Select the questions to ask next. A few repeat earlier questions, to measure agreement.

        Args:
            count: The maximum number of questions.
            chosen: Whether to select them by active learning. Otherwise they are random.
            annotator: The person who will answer them.
            space: The style space for which the answers should be informative.
            seed: The seed of the random choices. By default, each call differs.

        Returns:
            A row for each question, with the picture ids `anchor`, `first` and `second`.

        Raises:
            SfumatoError: `count` is not from 1 to 500, or the collection has fewer than three distinct works.
        """
        return questions.select_next_triplets(self._get_feature_store(), count, chosen, annotator, space, seed)

    def question_sheet(self, triplets: pd.DataFrame, annotator: str = "") -> pd.DataFrame:
        """Convert questions to a table that an annotator can fill in for `import_triplets`.

        Args:
            triplets: A result of `next_triplets`.
            annotator: The value of the `Annotator` column.

        Returns:
            A row for each question, with the paths `anchor`, `1` and `2`, the empty columns `Positive` and `Notes`, and
            `Annotator`.
        """
        return questions.build_question_table(self.snapshot(), triplets, annotator)

    def annotators(self) -> pd.DataFrame:
        """Measure how often each annotator agrees with their own repeated answers, and with other annotators.

        Returns:
            A row for each annotator, with `annotator`, `answers`, `too_close` (the number of ties), `repeats_self` and
            `repeats_others` (the numbers of compared pairs), and `agrees_self` and `agrees_others` (the fractions of
            those pairs that agree).
        """
        return answers.compute_annotator_agreement(self.triplets())

    # Training models

    def train_classifier(self, label: str, name: str, **options: Unpack[ClassifierOptions]) -> dict[str, Any]:
        """Train a classifier to predict a column, score it on held-out pictures, and save it.

        Args:
            label: The column to predict. Use "folder" for the names of the subdirectories.
            name: The name to save it under. It replaces any classifier of that name.
            **options: The encoder, the head, the split and the fine-tuning settings.

        Returns:
            The model card. Its keys include `name`, `label`, `labels`, `split`, `recipe` (the options), `held_out` (the
            test metrics), `left_out` (the labels with only one picture) and `unlabelled` (a count).

        Raises:
            SfumatoError: An option is invalid, `name` is invalid or names another kind of model, too few pictures are
                labelled, or the options need the `train` extra and it is not installed.
        """
        feature_store = self._get_feature_store()
        classifier = classifiers.train_and_save_classifier(feature_store, ClassifierConfig(label, **options), name)
        return ModelCard(name=name, **classifier.card)

    def train_ensemble(
        self,
        name: str,
        members: Sequence[ModelReference] = (),
        *,
        preset: str | None = None,
        label: str | None = None,
        fusion: str = "stack",
        layers: int = 1,
        select: bool | None = None,
        **options: Unpack[ClassifierOptions],
    ) -> dict[str, Any]:
        """Combine classifiers into an ensemble, score it on their test pictures, and save it.

        Args:
            name: The name to save it under. It replaces any classifier of that name.
            members: Two or more trained classifiers that share their labels and their split.
            preset: "paper5", "paper4" or "best", to train that set of members instead of passing `members`.
            label: The column on which the members of `preset` are trained.
            fusion: How to combine the predictions: "stack", "mean", "max" or "min".
            layers: The number of layers in the stacking network, 1 or 2.
            select: Whether to keep only the members that help, by forward selection. The default is true, except for
                the presets "paper5" and "paper4".
            **options: The training options for the members of `preset`. With `members`, only `seed` is allowed.

        Returns:
            The model card. Its keys include `name`, `label`, `members`, `selection` (the steps of the forward
            selection) and `held_out` (the test metrics).

        Raises:
            SfumatoError: Neither or both of `members` and `preset` are given, `preset` has no `label`, an option is
                invalid, or a member is an ensemble, was refitted, or differs from the others in its labels or split.
        """
        is_paper_preset = str(preset).startswith("paper")
        should_select_members = not is_paper_preset if select is None else select
        ensemble_config = ensembles.EnsembleConfig(fusion, layers, should_select_members)
        return ensembles.train_and_save_ensemble(
            self._get_feature_store(), name, members, preset, ensemble_config, ClassifierConfig(label or "", **options)
        )

    def train_space(self, name: str | None = None, **options: Unpack[SpaceOptions]) -> dict[str, Any]:
        """Adapt the style space to the answers or to a column, or train one of the portrait paper's models.

        Args:
            name: The name to save it under. The default is "my-style", or the name of the paper's model.
            **options: The model, its training data and the training settings.

        Returns:
            The model card. Its keys include `name`, `recipe` (the options), `agreement` (with held-out answers, if
            there are any) and `kept_earlier`. `kept_earlier` is true if the training brought no improvement, so that an
            earlier space of that name was not replaced.

        Raises:
            SfumatoError: An option is invalid, `name` is invalid or names another kind of model, there are too few
                answers or pictures, or the model needs the `train` extra and it is not installed.
        """
        return spaces.train_space(self._get_feature_store(), name, SpaceConfig(**options))

    def models(self) -> pd.DataFrame:
        """List the shipped, trained and imported classifiers and spaces.

        Returns:
            A row for each model, with `name`, `kind` ("classifier" or "space"), `labels` (a count) and
            `held_out_accuracy`.
        """
        return models.build_model_table(self.path)

    def cards(self) -> dict[str, dict[str, Any]]:
        """Return the stored metadata of every model in `models()`.

        Returns:
            The model cards, by model name. Each has at least the key `kind`.
        """
        return models.read_model_cards(self.path)

    def spaces(self) -> list[str]:
        """List the spaces that are ready to use.

        Returns:
            Their names, starting with "style" and "subject". "vgg16" has to encode every picture again, so it is listed
            only after it has been mapped.
        """
        return models.list_space_names(self.path)

    # Evaluating models

    def evaluate(
        self,
        *models: ModelReference,
        label: str | None = None,
        report: PathLike | None = None,
        predictions: PathLike | None = None,
        overwrite: bool = False,
    ) -> Evaluation | Comparison:
        """Score classifiers, or spaces, on data that none of them was trained on.

        Args:
            *models: One or more classifiers, or one or more spaces. The default is "styles".
            label: The column of true labels. The default is the first classifier's column, or the artist for spaces.
            report: An .html file to which the report is written.
            predictions: A .csv, .xlsx or .parquet file to which a row for each picture or answer is written.
            overwrite: Whether to replace any existing `report` and `predictions`.

        Returns:
            An `Evaluation` for classifiers, or a `Comparison` for spaces.

        Raises:
            SfumatoError: `models` mixes classifiers and spaces, there is no held-out data, or a classifier has none of
                the labels in the column.
        """
        return evaluation.evaluate_models(
            self._get_feature_store(), models or ["styles"], label, report, predictions, overwrite
        )

    def disagreements(
        self, model: ModelReference = "styles", label: str | None = None, least: float = 0.7
    ) -> pd.DataFrame:
        """List the pictures for which a classifier's out-of-sample prediction contradicts the catalogue.

        Corrected values, and labels that the classifier does not have, are skipped.

        Args:
            model: The classifier.
            label: The column to compare with. The default is the one on which the classifier was trained.
            least: The probability that the predicted label must reach.

        Returns:
            A row for each picture, most probable first, with `catalogued_as`, `model_says`, `model_probability`,
            `catalogued_probability` and the record columns.

        Raises:
            SfumatoError: The classifier has none of the labels in the column.
        """
        return classifier_evaluation.find_disagreements(self._get_feature_store(), model, label, least)

    def table(
        self,
        number: int,
        label: str,
        *,
        encoders: Sequence[str] = (),
        preset: str = "paper5",
        **options: Unpack[ClassifierOptions],
    ) -> pd.DataFrame:
        """Run one of the ensemble paper's experiments. Its classifiers are saved, and a second run reuses them.

        Args:
            number: The paper's table: 1 for crops, 3 for augmentation, 4 for architectures or 5 for ensembles.
            label: The column to predict.
            encoders: The encoders to use instead of the paper's. Tables 1 and 3 take one, and table 5 takes none.
            preset: The set of members for table 5, as in `train_ensemble`.
            **options: The split and the fine-tuning settings.

        Returns:
            A row for each variant. Table 1 has `trained_on`, `tested_on_resized` and `tested_on_cropped`. The others
            identify the variant by `level`, `architecture` or `method`, and give its `test` accuracy with the interval
            from `low_95` to `high_95`.

        Raises:
            SfumatoError: `number` is not 1, 3, 4 or 5, there are too many `encoders`, or training fails as described
                for `train_classifier`.
        """
        return paper_tables.reproduce_paper_table(
            self._get_feature_store(), number, ClassifierConfig(label, **options), encoders, preset
        )

    # Exporting and publishing

    def export(
        self,
        path: PathLike,
        overwrite: bool = False,
        models: Sequence[str] = (),
        only: Sequence[int] | None = None,
        **selection: Unpack[SelectionOptions],
    ) -> int:
        """Write the table from `works()` to a file.

        Args:
            path: A .csv, .xlsx or .parquet file.
            overwrite: Whether to replace any existing file.
            models: More classifiers to include, as in `works`.
            only: The picture ids to export. The default is all of them.
            **selection: Conditions that the exported pictures must meet.

        Returns:
            The number of rows.

        Raises:
            SfumatoError: No picture meets the conditions.
        """
        return tables.export_table(
            self._get_feature_store(), path, overwrite, models, Selection(only=only, **selection)
        )

    def shortlist(self, works: pd.DataFrame | Sequence[int], path: PathLike, overwrite: bool = False) -> int:
        """Write an Excel sheet with a thumbnail in each row.

        Args:
            works: Picture ids, or any result with a `picture_id` column. Its order and its own columns are kept.
            path: An .xlsx file.
            overwrite: Whether to replace any existing file.

        Returns:
            The number of rows.

        Raises:
            SfumatoError: `works` is empty, or has more than 5,000 rows.
        """
        return shortlist.write_shortlist(self._get_feature_store(), works, path, overwrite)

    def dossier(
        self,
        picture: PictureReference,
        output: PathLike | None = None,
        *,
        columns: Sequence[str] | None = None,
        overwrite: bool = False,
    ) -> str:
        """Render a self-contained HTML page about a work, with its traits, likely artists and similar works.

        Args:
            picture: A picture in the collection, or any picture file.
            output: An .html file to which the page is also written.
            columns: The record columns to show, as in `publish`.
            overwrite: Whether to replace any existing `output`.

        Returns:
            The HTML.
        """
        output_file = OutputFile.from_optional_path(self.path, output, "a dossier", (".html",), overwrite)
        return dossiers.render_dossier(self._resolve_query_image(picture), columns, output_file)

    def publish(
        self,
        folder: PathLike,
        *,
        columns: Sequence[str] | None = None,
        max_side: int = 1200,
        title: str = "Collection",
        headings: Mapping[str, str] | None = None,
        overwrite: bool = False,
        **selection: Unpack[SelectionOptions],
    ) -> int:
        """Write the atlas and the work pages as a static site.

        Args:
            folder: A new directory, or the directory of an earlier site.
            columns: The record columns to show. The default is the title, artist, date and style.
            max_side: The maximum length of each picture's longer side, in pixels.
            title: The title of the site.
            headings: The heading to show in place of a column's name.
            overwrite: Whether to replace files that Sfumato did not write, or that have changed since.
            **selection: Conditions that the published pictures must meet. By default, all are published.

        Returns:
            The number of published pictures.

        Raises:
            PictureError: An original file is missing or has changed.
            SfumatoError: `max_side` is not from 64 to 8000, no picture meets the conditions, or `folder` has content
                that must not be replaced.
        """
        site_selection = Selection(**selection)
        output_directory = Path(folder).expanduser()
        feature_store = self._get_feature_store()
        return site.publish_site(
            feature_store, output_directory, site_selection, columns, max_side, title, headings or {}, overwrite
        )

    def export_vectors(self, path: PathLike, space: ModelReference = "style", overwrite: bool = False) -> int:
        """Write each picture's vector with its `picture_id`, `work_id` and `path`.

        Args:
            path: A .parquet file, which gets a `vector` column, or a .npy file, which gets NAME.ids.csv beside it.
            space: The space whose vectors are written.
            overwrite: Whether to replace any existing files.

        Returns:
            The number of vectors.
        """
        return export_vectors(self._get_feature_store(), path, space, overwrite)

    def import_vectors(self, path: PathLike, name: str) -> int:
        """Import your own vectors as a space.

        Args:
            path: A file in either format of `export_vectors`. Rows are matched by `path`, or else by `picture_id`.
            name: The name of the space.

        Returns:
            The number of vectors.

        Raises:
            SfumatoError: The file cannot be read, a value is not finite, a row does not match exactly one picture, a
                picture has two rows, or `name` is invalid or names another kind of model.
        """
        return import_vectors(self.snapshot(), path, name)

    # Supporting the app

    def snapshot(self) -> Snapshot:
        """Return the cached, read-only state of the collection, which is reloaded if the works have changed.

        Returns:
            An internal object, whose attributes may change between releases.
        """
        return self._snapshots.get_current()

    def revision(self) -> int:
        """Return the revision of the works.

        Returns:
            A number that changes whenever the pictures or their records do.
        """
        return run_query(self.path, read_revisions).snapshot_revision

    def exhibit(self) -> AppPageSerializer:
        """Return the source of the data for the app's atlas and work pages.

        Returns:
            An internal object, whose attributes may change between releases.
        """
        return get_app_serializer(self._snapshots)

    def preview_site(
        self, columns: Sequence[str] | None = None, **selection: Unpack[SelectionOptions]
    ) -> PageSerializer:
        """Return the source of the data that `publish` would write.

        Args:
            columns: The record columns to show, as in `publish`.
            **selection: Conditions that the pictures must meet.

        Returns:
            An internal object, whose attributes may change between releases.

        Raises:
            SfumatoError: The collection is empty, or no picture meets the conditions.
        """
        return site.create_public_serializer(self._get_feature_store(), Selection(**selection), columns)

    def to_review(self, name: str, **filters: Any) -> pd.DataFrame:
        """Return one of the lists on the app's Review page.

        Args:
            name: "files", "attributions", "duplicates", "artists", "crops" or "decisions".
            **filters: `artist` and `least` for "attributions", or `words` for "artists".

        Returns:
            The rows of the list. The columns are based on those of `problems`, `attributions`, `duplicates`, `artists`,
            `works` and `decisions`, respectively.

        Raises:
            KeyError: `name` is not one of the lists.
        """
        return review.REVIEW_LIST_BUILDERS[name](self._get_feature_store(), **filters)

    def report(self, model: str) -> str:
        """Render the report that `evaluate` writes for one model.

        Args:
            model: The name of a classifier or space.

        Returns:
            The HTML. For a classifier without held-out pictures here, it shows the scores from its model card.

        Raises:
            SfumatoError: `model` is a space, and there is no data on which to score it.
        """
        return evaluation.get_model_report(self._get_feature_store(), model)

    def report_file(self, *models: ModelReference) -> Path:
        """Choose the default path of an evaluation report.

        Args:
            *models: The models after which the file is named.

        Returns:
            A path that is unused or holds an unchanged earlier report. It is in `reports` in the collection directory,
            or in the working directory if the collection is read-only.
        """
        return evaluation.choose_report_path(self.path, models)

    def keep_catalogue(self, path: PathLike, name: str) -> Path:
        """Copy a catalogue into the collection directory, without importing it.

        Args:
            path: The file to copy.
            name: The file name of the copy. Other copies with that name are kept.

        Returns:
            The path of the copy, which can be passed to `add`.
        """
        return add.store_catalogue_copy(self.path, Path(path), name)

    def warm_up(self, newly_added: int = 0) -> None:
        """Fill the caches that the app's first pages need.

        Args:
            newly_added: The number of pictures that were just added. If that is all of them, the map is recomputed.
        """
        warmup.warm_caches(self._get_feature_store(), newly_added)
