"""Build the `details` model: a projection that makes patch features small enough to store for every picture."""

from pathlib import Path

import numpy as np

from sfumato.arrays import Floats
from sfumato.encoders.registry import DEFAULT_PATCH_ENCODER
from sfumato.inference import extract_features
from sfumato.shipped.corpus import sample_paths
from sfumato.similarity.search.patches import GRID_SIZE, MODEL_KIND, PATCH_DIMENSION
from sfumato.store.model_directories import ModelArrays, save_model

TERMS = (
    "Fitted to the portraits of Shaik et al. (2020), and to pictures from WikiArt and from museum and teaching "
    "catalogues. The pictures are for non-commercial research."
)
# Of the sorted files that match each pattern, one in this many is used.
SAMPLING_STRIDES = {"wikiart/*/*/*.jpg": 40, "museum/images/**/*.jpg": 15, "portraits/images/*": 25}


def fit_projection(tokens: Floats) -> ModelArrays:
    """Fit a whitening PCA to patch features, after subtracting the mean at each grid position.

    Args:
        tokens: One row for each picture, with the features of its `GRID_SIZE**2` patches concatenated.

    Returns:
        "axes", the projection to `PATCH_DIMENSION` dimensions, and "usual", the projected mean at each grid position.
    """
    patch_features = tokens.reshape(len(tokens), GRID_SIZE**2, -1).astype(np.float32)
    position_means = patch_features.mean(axis=0)
    centred = (patch_features - position_means).reshape(-1, patch_features.shape[-1])
    eigenvalues, eigenvectors = np.linalg.eigh(centred.T @ centred / len(centred))
    # `eigh` returns the eigenvalues in ascending order.
    variances = eigenvalues[::-1][:PATCH_DIMENSION]
    axes = eigenvectors[:, ::-1][:, :PATCH_DIMENSION] / np.sqrt(variances)
    return {"axes": axes, "usual": position_means @ axes}


def build_detail_model(data_directory: Path, output_directory: Path) -> None:
    """Fit the patch projection to a sample of the training pictures, and save it in `output_directory`."""
    paths = sample_paths(data_directory, SAMPLING_STRIDES)
    tokens = extract_features(paths, [DEFAULT_PATCH_ENCODER])[DEFAULT_PATCH_ENCODER]
    card = {"version": 1, "pictures": len(paths), "terms": TERMS}
    save_model(output_directory, MODEL_KIND, card, fit_projection(tokens))
