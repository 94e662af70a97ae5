"""Classify and embed picture files without adding them to a collection."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from sfumato.arrays import Floats, Pixels
from sfumato.encoders.encoder import Encoder, FeaturesByEncoder
from sfumato.encoders.pipeline import encode_stream, stack_by_encoder
from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.errors import PictureError
from sfumato.pictures.discovery import PathLike, Paths, escape_path, find_pictures
from sfumato.pictures.transforms import load_working_image
from sfumato.progress import track_progress
from sfumato.recognition.classifier import Classifier
from sfumato.recognition.styles.gating import StylePredictions, build_empty_prediction, predict_styles_from_features
from sfumato.similarity.spaces import Space
from sfumato.store.model_directories import find_model_directory
from sfumato.store.paths import resolve_collection_directory

if TYPE_CHECKING:
    import pandas as pd


def classify(paths: Paths, model: str | Path = "styles", collection: PathLike | None = None) -> list[dict[str, Any]]:
    """Predict the kind, tradition and style of picture files.

    An unreadable file raises no exception: its result has an `error`, and the other files are still classified.

    Args:
        paths: A file or directory, or an iterable of them. Directories are searched recursively, in name order.
        model: The name of a shipped classifier or of one in `collection`, or the path of a model directory.
        collection: The collection directory in which to look up `model` by name. It is not modified. The default is
            `SFUMATO_COLLECTION`, or else the default collection.

    Returns:
        One dict for each picture, with these keys:

        - `path`: the file.
        - `model`: the `model` argument, as a string.
        - `kind`, `tradition`: each a dict with `label` and `probability`.
        - `style`: the most probable label, or None if none of the shipped styles applies.
        - `labels`: a dict with `label`, `probability` and `provisional` for every label, most probable first.
        - `likely_set`: the labels in the conformal prediction set. It is empty if `style` is None.
        - `unfamiliar`: whether the picture is unlike the model's training pictures.
        - `error`: why the file cannot be read, or None.

    Raises:
        SfumatoError: `model` is not an existing classifier, or `paths` contains only directories without pictures.
    """
    model_directory = find_model_directory(model, resolve_collection_directory(collection))
    classifier = Classifier.load(model_directory)
    encoders = list(dict.fromkeys(classifier.encoders))
    files = [file.path for file in find_pictures(paths)]
    encoding_results = list(_encode_files(files, encoders))
    feature_lists = [result for result in encoding_results if not isinstance(result, PictureError)]
    predictions = predict_styles_from_features(stack_by_encoder(feature_lists, encoders), classifier)

    records = []
    prediction_row = 0
    for path, result in zip(files, encoding_results, strict=True):
        if isinstance(result, PictureError):
            fields = build_empty_prediction() | {"error": result.cause}
        else:
            fields = predictions.describe_row(prediction_row) | {"error": None}
            prediction_row += 1
        records.append({"path": escape_path(path), "model": str(model)} | fields)
    return records


def embed(paths: Paths, space: str | Path = "style", collection: PathLike | None = None) -> Floats:
    """Compute the vectors of picture files in a similarity space.

    Args:
        paths: A file or directory, or an iterable of them. Directories are searched recursively, in name order.
        space: The name of a built-in space, of one in `collection` or of a registered encoder, or the path of a model
            directory.
        collection: The collection directory in which to look up `space` by name. It is not modified. The default is
            `SFUMATO_COLLECTION`, or else the default collection.

    Returns:
        A float32 array of shape (picture count, dimension). Compare its rows by Euclidean distance.

    Raises:
        PictureError: A file cannot be read as a picture.
        SfumatoError: `space` is not an existing space, or `paths` contains only directories without pictures.
    """
    embedding_space = Space.from_name(space, resolve_collection_directory(collection))
    files = [file.path for file in find_pictures(paths)]
    return embedding_space.embed(extract_features(files, [embedding_space.encoder]))


def predict_styles(features: FeaturesByEncoder) -> StylePredictions:
    """Apply the shipped `styles` classifier to `features`."""
    classifier = Classifier.load(find_model_directory("styles", None))
    return predict_styles_from_features(features, classifier)


def predict_traits(
    features: FeaturesByEncoder, thumbnails: Sequence[bytes], assume_style: bool | None = None
) -> pd.DataFrame:
    """Return a table of the shipped trait model's results, with one row for each picture.

    Args:
        features: The features of the pictures, including those of the default encoder.
        thumbnails: The JPEG thumbnail of each picture.
        assume_style: Whether a shipped style applies to all of the pictures or to none. If None, this is predicted for
            each picture.
    """
    # The import is deferred because it loads pandas, which `classify` does not need.
    from sfumato.recognition.traits.model import build_trait_table, load_shipped_trait_model, measure_thumbnails

    has_style = predict_styles(features).has_style if assume_style is None else np.full(len(thumbnails), assume_style)
    trait_scores = load_shipped_trait_model().compute_scores(features[DEFAULT_ENCODER])
    return build_trait_table(trait_scores, measure_thumbnails(thumbnails), has_style)


def extract_features(files: list[Path], encoders: Sequence[Encoder], precision: str | None = None) -> FeaturesByEncoder:
    """Encode `files`, and return a feature matrix for each distinct encoder.

    Raises:
        PictureError: A file cannot be read as a picture.
    """
    distinct_encoders = list(dict.fromkeys(encoders))
    feature_lists = []
    for result in _encode_files(files, distinct_encoders, precision):
        if isinstance(result, PictureError):
            raise result
        feature_lists.append(result)
    return stack_by_encoder(feature_lists, distinct_encoders)


def _encode_files(
    files: list[Path], encoders: list[Encoder], precision: str | None = None
) -> Iterator[list[Floats] | PictureError]:
    """Return an iterator over each file's feature vectors, one for each encoder, or its error if it is unreadable."""

    def load_pixels(path: Path, short_side: int) -> tuple[PictureError | None, Pixels | None]:
        try:
            return None, load_working_image(path, None, short_side).pixels
        except PictureError as error:
            return error, None

    results = encode_stream(files, load_pixels, encoders, precision, len(files))
    tracked_results = track_progress(results, len(files), "Analysing")
    # `encode_stream` gives no features only if `load_pixels` gave no pixels, and then there is an error.
    return (cast("list[Floats]", features) if error is None else error for error, features in tracked_results)
