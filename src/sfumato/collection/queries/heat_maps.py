"""Heat maps that explain one picture's label, the similarity of two pictures, or the order of a triplet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image

from sfumato.arrays import Floats, Pixels
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.model.labels import find_label_indices
from sfumato.collection.model.locations import PictureReference
from sfumato.collection.queries.query_images import QueryImage
from sfumato.encoders.encoder import FeaturesByEncoder
from sfumato.encoders.pipeline import get_working_short_side
from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.errors import SfumatoError
from sfumato.pictures.transforms import load_working_image
from sfumato.recognition.classifier import Classifier
from sfumato.recognition.kinds.model import load_shipped_kind_model
from sfumato.recognition.kinds.prompt_classes import FAMILY_BY_KIND, KINDS
from sfumato.recognition.styles.gating import predict_styles_from_features
from sfumato.reports.figures import compose_image_rows, encode_image, save_image
from sfumato.reports.heat_maps import (
    DISPLAY_SIZE,
    PixelLoader,
    compute_grad_cam,
    compute_occlusion_map,
    draw_overlay,
    encode_from_loaders,
)
from sfumato.similarity.spaces import Space
from sfumato.store.database import is_collection
from sfumato.store.model_directories import find_model_directory
from sfumato.store.output_files import OutputFile

PROBABILITY_EPSILON = 1e-6


@dataclass(frozen=True)
class Explanation:
    """Heat maps over one, two or three pictures. Jupyter displays it as an image.

    Attributes:
        about: A caption that says what the heat maps measure.
        pictures: The analysed part of each picture, as a uint8 array of shape `(height, width, 3)`.
        heats: A coarse two-dimensional grid for each picture. Regions with higher values support the score more.
    """

    about: str
    pictures: list[Pixels]
    heats: list[Floats]

    def image(self) -> Image.Image:
        """Render the explanation.

        Returns:
            One image that shows each picture with and without its heat map.
        """
        overlays = [draw_overlay(pixels, heat) for pixels, heat in zip(self.pictures, self.heats, strict=True)]
        originals = [Image.fromarray(pixels) for pixels in self.pictures]
        image_rows = [originals + overlays] if len(overlays) == 1 else [originals, overlays]
        return compose_image_rows(image_rows, DISPLAY_SIZE * 3 // 4)

    def _repr_jpeg_(self) -> bytes:
        return encode_image(self.image(), ".jpg")


def load_explanation_model(
    picture_count: int, model: str | Path, space: str | Path, collection_directory: Path
) -> Classifier | Space:
    """Load the classifier `model` to explain one picture, or `space` to explain two or three."""
    if picture_count not in (1, 2, 3):
        raise SfumatoError(
            f"Expected 1 to 3 pictures, got {picture_count}.",
            "Give one picture for its style, two for their likeness, or an anchor and two candidates.",
        )
    if picture_count == 1:
        return Classifier.load(find_model_directory(model, collection_directory))
    return Space.from_name(space, collection_directory)


def compute_explanation(
    pixel_loaders: Sequence[PixelLoader], model: Classifier | Space, label: str | None = None
) -> Explanation:
    """Explain a classifier's `label` (by default its top one) for one picture, or a space's distances for several."""
    cached_loaders = [cache(loader) for loader in pixel_loaders]
    if isinstance(model, Classifier):
        return _explain_label(cached_loaders[0], model, label)
    return _explain_similarity(cached_loaders, model)


def _explain_label(load_pixels: PixelLoader, classifier: Classifier, label: str | None) -> Explanation:
    """Return the occlusion map of a label's log-odds. With no `label` and no applicable style, explain the kind."""
    styles = predict_styles_from_features(encode_from_loaders([load_pixels], classifier.encoders), classifier)
    if not label and not styles.has_style[0]:
        return _explain_kind(load_pixels, styles.kinds.labels[0], styles.format_headings()[0])
    [probabilities] = styles.prediction.probabilities
    label_index = int(find_label_indices([label], classifier.labels)[0] if label else probabilities.argmax())
    if label_index < 0:
        raise SfumatoError(f"The model has no label {label!r}.", f"It has: {', '.join(classifier.labels)}.")

    def compute_log_odds(features: FeaturesByEncoder) -> Floats:
        return _compute_logit(classifier.predict(features).probabilities[:, label_index])

    caption = f"What speaks for {classifier.labels[label_index]} ({probabilities[label_index]:.0%})"
    pixels = load_pixels(max(map(get_working_short_side, classifier.encoders)))
    return Explanation(caption, [pixels], [compute_occlusion_map(load_pixels, classifier.encoders, compute_log_odds)])


def _explain_kind(load_pixels: PixelLoader, kind: str, heading: str) -> Explanation:
    """Return the occlusion map of the log-odds of `kind`, which may be a family of kinds."""
    kind_indices = [index for index, name in enumerate(KINDS) if kind in (name, FAMILY_BY_KIND[name])]

    def compute_log_odds(features: FeaturesByEncoder) -> Floats:
        probabilities = load_shipped_kind_model().predict_probabilities(features[DEFAULT_ENCODER])
        return _compute_logit(probabilities[:, kind_indices].sum(axis=1))

    caption = f"{heading}, to which none of the styles applies. What speaks for its kind"
    pixels = load_pixels(get_working_short_side(DEFAULT_ENCODER))
    return Explanation(caption, [pixels], [compute_occlusion_map(load_pixels, [DEFAULT_ENCODER], compute_log_odds)])


def _compute_logit(probabilities: Floats) -> Floats:
    """Return the log-odds of `probabilities`, clipped to stay finite."""
    probabilities = probabilities.clip(PROBABILITY_EPSILON, 1 - PROBABILITY_EPSILON)
    return np.log(probabilities / (1 - probabilities))


def _explain_similarity(pixel_loaders: Sequence[PixelLoader], space: Space) -> Explanation:
    """Return a Grad-CAM or occlusion map for each picture of a pair or a triplet.

    The score of a pair is its negated squared distance. That of a triplet is the negated triplet loss without the
    hinge, so a triplet that satisfies the margin still gives a map.
    """
    pictures = [load_pixels(get_working_short_side(space.encoder)) for load_pixels in pixel_loaders]
    is_pair = len(pictures) == 2
    caption = "What makes the two alike" if is_pair else "What puts the second nearer the first than the third"
    # The score is the sum of these signs times each candidate's squared distance from the anchor.
    signs = np.array([-1, 1], np.float32)[: len(pictures) - 1, None]
    if space.space_type.uses_grad_cam:

        def compute_gradient(features: Floats) -> Floats:
            vectors = space.embed({space.encoder: features})
            candidate_gradients = 2 * signs * (vectors[1:] - vectors[0])
            anchor_gradient = -candidate_gradients.sum(axis=0)
            return space.backpropagate_gradient(features, np.vstack([anchor_gradient, candidate_gradients]))

        heat_maps = compute_grad_cam(pictures, space.encoder, compute_gradient)
        return Explanation(f"{caption}, by Grad-CAM", pictures, heat_maps)

    vectors = space.embed(encode_from_loaders(pixel_loaders, [space.encoder]))

    def compute_scores(occluded_index: int, features: FeaturesByEncoder) -> Floats:
        variants = np.repeat(vectors[None], len(features[space.encoder]), axis=0)
        variants[:, occluded_index] = space.embed(features)
        return (signs * np.square(variants[:, 1:] - variants[:, :1])).sum(axis=(1, 2))

    heat_maps = [
        compute_occlusion_map(load_pixels, [space.encoder], partial(compute_scores, index))
        for index, load_pixels in enumerate(pixel_loaders)
    ]
    return Explanation(caption, pictures, heat_maps)


def explain_pictures(
    collection_directory: Path,
    get_feature_store: Callable[[], FeatureStore],
    pictures: Sequence[PictureReference],
    model: str | Path,
    label: str | None,
    space: str | Path,
    output_file: OutputFile | None,
) -> Explanation:
    """Return the heat maps for `pictures`, and write them to `output_file`. The collection need not exist."""
    explained_model = load_explanation_model(len(pictures), model, space, collection_directory)
    pixel_loaders: list[PixelLoader]
    if is_collection(collection_directory):
        pixel_loaders = [QueryImage(get_feature_store(), picture).load_pixels for picture in pictures]
    else:
        pixel_loaders = [partial(_load_file_pixels, Path(str(picture)).expanduser()) for picture in pictures]
    explanation = compute_explanation(pixel_loaders, explained_model, label)
    if output_file:
        output_file.write(lambda temporary_path: save_image(explanation.image(), temporary_path))
    return explanation


def _load_file_pixels(path: Path, short_side: int) -> Pixels:
    """Return the automatically trimmed picture at `path`, scaled to `short_side`."""
    return load_working_image(path, None, short_side).pixels
