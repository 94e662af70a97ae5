"""Images that a VAE decodes between two works, or from random samples."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.vectors import SpaceVectors
from sfumato.collection.model.locations import PictureReference
from sfumato.collection.queries.query_images import QueryImage
from sfumato.errors import SfumatoError
from sfumato.reports.figures import compose_image_rows, save_image
from sfumato.similarity.generation import interpolate_images, require_decoder, sample_images
from sfumato.store.model_directories import list_model_directories
from sfumato.store.output_files import OutputFile

MAX_STEP_COUNT = 100
FIGURE_ROW_HEIGHT = 200


def interpolate_pictures(
    feature_store: FeatureStore,
    endpoints: Sequence[PictureReference],
    spaces: Sequence[str | Path],
    step_count: int,
    seed: int,
    output_file: OutputFile | None,
) -> list[list[Image.Image]]:
    """Return `step_count` decoded images for each of `spaces`, which default to the trained VAEs.

    With two `endpoints`, the images interpolate between them. With none, they are random samples. The figure in
    `output_file` also shows the endpoints.
    """
    if len(endpoints) not in (0, 2):
        raise SfumatoError(
            f"Expected 0 or 2 pictures, got {len(endpoints)}.", "Give two pictures, or none for samples."
        )
    if not 2 <= step_count <= MAX_STEP_COUNT:
        raise SfumatoError(f"steps must be from 2 to {MAX_STEP_COUNT}, got {step_count}.")
    query_images = [QueryImage(feature_store, endpoint) for endpoint in endpoints]
    thumbnails = [Image.open(io.BytesIO(query_image.thumbnail)) for query_image in query_images]
    aspect_ratios = [thumbnail.width / thumbnail.height for thumbnail in thumbnails]

    image_rows = []
    for space_name in spaces or _list_default_spaces(feature_store.snapshot.collection_directory):
        space_vectors = SpaceVectors(feature_store, space_name)
        space = require_decoder(space_vectors.model)
        if query_images:
            vectors = np.stack([query_image.compute_vector(space_vectors) for query_image in query_images])
            image_rows.append(interpolate_images(space, vectors, aspect_ratios, step_count))
        else:
            image_rows.append(sample_images(space, space_vectors.vectors[:], step_count, seed))
    if output_file:
        figure_rows = [[*thumbnails[:1], *row, *thumbnails[1:]] for row in image_rows]
        output_file.write(
            lambda temporary_path: save_image(compose_image_rows(figure_rows, FIGURE_ROW_HEIGHT), temporary_path)
        )
    return image_rows


def _list_default_spaces(collection_directory: Path) -> list[str]:
    """Return the paper's VAEs that have been trained, or else "vae", whose loading error says how to train it."""
    model_directories = list_model_directories(collection_directory)
    return [name for name in ("vae", "vae-triplet") if name in model_directories] or ["vae"]
