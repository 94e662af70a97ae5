"""The command that rebuilds the models that ship in the package."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from sfumato.arrays import truncate_hashes
from sfumato.collection import Collection
from sfumato.collection.model.answers import convert_answers_to_triplets
from sfumato.collection.model.image_table import compute_midpoint_years
from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.pictures.transforms import apply_transform, load_working_image
from sfumato.progress import log_status
from sfumato.recognition.flags import build_flag_model
from sfumato.shipped.corpus import PORTRAITS, WIKIART, build_source_collection, load_training_corpus, sample_paths
from sfumato.shipped.details import build_detail_model
from sfumato.shipped.kinds import build_kind_model
from sfumato.shipped.style_space import PortraitDataset, build_untrained_space, fit_style_space
from sfumato.shipped.styles import build_style_classifier
from sfumato.shipped.text_embeddings import embed_class_prompts, embed_style_prompts
from sfumato.shipped.traits import build_trait_model
from sfumato.shipped.weak_labels import PainterStyles, infer_style_labels
from sfumato.similarity.spaces import Space
from sfumato.store.paths import BUNDLED_MODELS_DIRECTORY

VERSIONS = {"styles": 4, "kinds": 1, "style": 3}
TERMS = (
    "Trained on pictures and labels from WikiArt's contributors and from museum and teaching catalogues, and on the "
    "portraits of Shaik et al. (2020), whose styles are model-labelled. The pictures are for non-commercial research."
)
SPACE_TERMS = (
    "Trained on the portraits, catalogue and art historian's triplets of Shaik et al. (2020), and on pictures "
    "from WikiArt. The pictures are for non-commercial research."
)
# Of the sorted files that match each pattern, one in this many is used for int8 calibration.
CALIBRATION_STRIDES = {"wikiart/*/*/*.jpg": 60, "portraits/images/*": 100}
CALIBRATION_BATCH_COUNT = 32


def measure_int8_ranges(data_directory: Path, ranges_path: Path) -> None:
    """Calibrate the int8 input ranges of the default encoder on a sample of pictures, and write them."""
    from sfumato.encoders.networks.quantisation import calibrate_input_ranges

    paths = sample_paths(data_directory, CALIBRATION_STRIDES)
    inputs = np.stack([apply_transform(load_working_image(path).pixels, DEFAULT_ENCODER.input_size) for path in paths])
    batches = np.array_split(inputs, CALIBRATION_BATCH_COUNT)
    calibrate_input_ranges(DEFAULT_ENCODER.build_network(True), batches, ranges_path)


def build_style_space(portraits: Collection, wikiart: Collection) -> Space:
    """Fit the `style` space to the pictures and triplets of `portraits`, with `wikiart` as a sample of other genres."""
    snapshot = portraits.snapshot()
    images = snapshot.images
    triplets = convert_answers_to_triplets(portraits.triplets(), images)
    dataset = PortraitDataset(
        features=snapshot.primary_features,
        years=compute_midpoint_years(images),
        countries=images.get_values("country"),
        short_hashes=truncate_hashes(images.original_hashes),
        triplets=triplets,
    )
    initial_space, metric_inputs = build_untrained_space(dataset, wikiart.snapshot().primary_features, snapshot.encoder)
    space = fit_style_space(initial_space, metric_inputs, dataset)
    space.card.update(version=VERSIONS["style"], terms=SPACE_TERMS)
    return space


def rebuild_models(
    data_directory: Annotated[
        Path, typer.Argument(metavar="DATA", help="The folder that holds wikiart, portraits, museum and painters.")
    ],
    work_directory: Annotated[
        Path, typer.Argument(metavar="WORK_FOLDER", help="Where the features are cached. A second run reuses them.")
    ],
    output_directory: Annotated[
        Path, typer.Option("--output", help="Where the model folders are written.")
    ] = BUNDLED_MODELS_DIRECTORY,
) -> None:
    """Rebuild every model that ships in the package from the training data."""
    # Existing ranges are never recalibrated: they determine the features, so new ones would need a new encoder name.
    ranges_path = DEFAULT_ENCODER.int8_ranges_file
    if ranges_path and not ranges_path.exists():
        measure_int8_ranges(data_directory, ranges_path)
    build_flag_model(output_directory / "flags")
    build_detail_model(data_directory, output_directory / "details")

    corpus = load_training_corpus(data_directory, work_directory)
    labels = infer_style_labels(corpus, PainterStyles(data_directory / "painters/painters.csv"))
    kind_model = build_kind_model(corpus, embed_class_prompts(work_directory))
    style_classifier = build_style_classifier(corpus, labels, embed_style_prompts(work_directory))
    for name, model in (("kinds", kind_model), ("styles", style_classifier)):
        model.card.update(version=VERSIONS[name], terms=TERMS)
        model.save(output_directory / name)

    portraits = build_source_collection(PORTRAITS, data_directory, work_directory)
    wikiart = build_source_collection(WIKIART, data_directory, work_directory)
    portraits.import_triplets(data_directory / "portraits/triplets.json")
    build_style_space(portraits, wikiart).save(output_directory / "style")
    portrait_features = portraits.snapshot().primary_features
    wikiart_features = wikiart.snapshot().primary_features
    build_trait_model(data_directory, portrait_features, wikiart_features, work_directory, output_directory / "traits")
    log_status(f"Wrote kinds, styles, style, traits, details and flags to {output_directory}")


if __name__ == "__main__":
    typer.run(rebuild_models)
