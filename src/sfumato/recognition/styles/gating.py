"""Hierarchical prediction: the kind and the tradition determine whether, and which, shipped styles apply."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sfumato.arrays import Floats
from sfumato.encoders.encoder import FeaturesByEncoder
from sfumato.encoders.registry import DEFAULT_ENCODER
from sfumato.evaluation.splits import Mask
from sfumato.recognition.classifier import Classifier
from sfumato.recognition.kinds.model import (
    StringArray,
    TopLabel,
    load_shipped_kind_model,
    select_top_kinds,
    select_top_traditions,
)
from sfumato.recognition.kinds.prompt_classes import BYZANTINE, FAMILY_BY_KIND, JAPANESE, WESTERN, WORK_ON_PAPER
from sfumato.recognition.prediction import Prediction
from sfumato.recognition.styles.date_prior import apply_date_weights, compute_date_weights

# All other styles are Western.
TRADITION_BY_STYLE = {"Byzantine": BYZANTINE, "Ukiyo-e": JAPANESE}
_PAPER_KINDS = [kind for kind, family in FAMILY_BY_KIND.items() if family == WORK_ON_PAPER]
_PICTORIAL_KINDS = ["painting", WORK_ON_PAPER, *_PAPER_KINDS]
# For each tradition that has styles, the kinds and families that those styles apply to.
STYLED_KINDS = {WESTERN: _PICTORIAL_KINDS, BYZANTINE: _PICTORIAL_KINDS, JAPANESE: ["print", WORK_ON_PAPER]}
# A work gets no style if the date weight of every style of its tradition is below this.
MIN_DATE_WEIGHT = 0.05


@dataclass(frozen=True)
class StylePredictions:
    """The kind, tradition and style predictions for a batch of pictures.

    Attributes:
        kinds: The kind or family of each picture.
        traditions: The tradition of each picture.
        prediction: The style probabilities, which exist even where no style applies.
        has_style: Whether a style applies to each picture.
    """

    kinds: TopLabel
    traditions: TopLabel
    prediction: Prediction
    has_style: Mask

    def get_top_styles(self) -> TopLabel:
        """Return the most probable style of each picture, and abstain where no style applies."""
        probabilities = self.prediction.probabilities
        top_styles = np.array(self.prediction.labels, object)[probabilities.argmax(axis=1)]
        return TopLabel(
            np.where(self.has_style, top_styles, ""), np.where(self.has_style, probabilities.max(axis=1), np.nan)
        )

    def format_prediction_sets(self) -> StringArray:
        """Return each picture's conformal prediction set as text, or "" where no style applies."""
        return np.where(self.has_style, np.array(self.prediction.format_prediction_sets(), object), "")

    def format_headings(self) -> StringArray:
        """Return each picture's style, or its tradition and kind ("Chinese painting") where no style applies."""
        has_no_style = ~self.has_style
        kinds = self.kinds.labels[has_no_style].tolist()
        traditions = self.traditions.labels[has_no_style].tolist()
        headings = self.get_top_styles().labels
        headings[has_no_style] = [
            format_heading(kind, tradition) for kind, tradition in zip(kinds, traditions, strict=True)
        ]
        return headings

    def describe_row(self, row: int) -> dict[str, Any]:
        """Return the kind, the tradition and the style prediction of the picture at `row`, as JSON data."""
        description: dict[str, Any] = {
            "kind": self.kinds.describe_row(row),
            "tradition": self.traditions.describe_row(row),
            "style": None,
            **self.prediction.describe_row(row),
        }
        if self.has_style[row]:
            return description | {"style": description["labels"][0]["label"]}
        return description | {"likely_set": []}

    def apply_date_prior(self, start_years: Floats, end_years: Floats) -> StylePredictions:
        """Reweight the styles by each work's date range, in which an open or unknown end is NaN.

        The date redistributes probability among the styles of the work's tradition, and keeps their total, since it
        is no evidence of the tradition. A work whose date fits none of those styles gets no style.
        """
        labels = self.prediction.labels
        probabilities = self.prediction.probabilities
        date_weights = compute_date_weights(labels, start_years, end_years)
        is_in_tradition = _compute_tradition_mask(labels, self.traditions)
        has_style = self.has_style & (date_weights.max(axis=1, where=is_in_tradition, initial=0) >= MIN_DATE_WEIGHT)
        # Rows without a style stay unmasked, so that they can be normalized. Their result is discarded.
        conditional = apply_date_weights(
            np.where(is_in_tradition | ~has_style[:, None], probabilities, 0), date_weights
        )
        reweighted = conditional * probabilities.sum(axis=1, where=is_in_tradition, keepdims=True)
        probabilities = np.where(is_in_tradition & has_style[:, None], reweighted, probabilities)
        return replace(self, prediction=replace(self.prediction, probabilities=probabilities), has_style=has_style)


def predict_styles_from_features(features: FeaturesByEncoder, classifier: Classifier) -> StylePredictions:
    """Predict kinds, traditions and styles from image features alone, without catalogue data.

    Kinds and traditions are predicted only if `features` has the default encoder's, so that a classifier on another
    encoder does not need a second one.
    """
    kind_probabilities = None
    if DEFAULT_ENCODER in features:
        kind_probabilities = load_shipped_kind_model().predict_probabilities(features[DEFAULT_ENCODER])
    return gate_predictions(classifier.predict(features), kind_probabilities, classifier.is_gated)


def gate_predictions(
    prediction: Prediction, kind_probabilities: Floats | None, is_gated: bool = True
) -> StylePredictions:
    """Decide where a style applies, and there concentrate the probability on the styles of the picture's tradition.

    Args:
        prediction: The style classifier's output.
        kind_probabilities: The output of `KindModel.predict_probabilities`, or None if that was not run.
        is_gated: If False, every picture is labelled and the probabilities are unchanged.
    """
    picture_count = len(prediction.probabilities)
    if kind_probabilities is None:
        kinds = TopLabel(np.full(picture_count, "", object), np.full(picture_count, np.nan))
        traditions = kinds
    else:
        kinds = select_top_kinds(kind_probabilities)
        traditions = select_top_traditions(kind_probabilities)
    if not is_gated:
        return StylePredictions(kinds, traditions, prediction, np.ones(picture_count, bool))

    has_style = compute_style_mask(kinds, traditions)
    is_in_tradition = _compute_tradition_mask(prediction.labels, traditions)
    # Each style of another tradition gets only a uniform share of the probability that the tradition is wrong.
    tradition_uncertainty = 1 - np.nan_to_num(traditions.probabilities)[:, None]
    out_of_tradition = ~is_in_tradition * (tradition_uncertainty / len(prediction.labels))
    remaining_mass = 1 - out_of_tradition.sum(axis=1, keepdims=True)
    in_tradition = is_in_tradition * prediction.probabilities
    in_tradition *= remaining_mass / np.maximum(in_tradition.sum(axis=1, keepdims=True), 1e-30)
    probabilities = np.where(has_style[:, None], in_tradition + out_of_tradition, prediction.probabilities)
    gated_prediction = replace(prediction, probabilities=probabilities.astype(np.float32))
    return StylePredictions(kinds, traditions, gated_prediction, has_style)


def compute_style_mask(kinds: TopLabel, traditions: TopLabel) -> Mask:
    """Return whether `STYLED_KINDS` lists each picture's combination of kind and tradition."""
    has_style = np.zeros(len(kinds.labels), bool)
    for tradition, styled_kinds in STYLED_KINDS.items():
        rows = np.flatnonzero(traditions.labels == tradition)
        has_style[rows] = [kind in styled_kinds for kind in kinds.labels[rows].tolist()]
    return has_style


def _compute_tradition_mask(styles: list[str], traditions: TopLabel) -> Mask:
    """Return whether each style belongs to each picture's tradition, shape (pictures, styles)."""
    style_traditions = np.array([TRADITION_BY_STYLE.get(style, WESTERN) for style in styles])
    masks = [(traditions.labels == tradition)[:, None] & (style_traditions == tradition) for tradition in STYLED_KINDS]
    return np.logical_or.reduce(masks)


def format_heading(kind: str, tradition: str) -> str:
    """Return a heading such as "Chinese painting", or "Painting" if `tradition` is empty."""
    return f"{tradition} {kind}" if tradition else kind.capitalize()


def build_empty_prediction() -> dict[str, Any]:
    """Return the fields of `StylePredictions.describe_row` for a picture that could not be read."""
    return {
        "kind": {"label": None, "probability": None},
        "tradition": {"label": None, "probability": None},
        "style": None,
        "labels": [],
        "likely_set": [],
        "unfamiliar": None,
    }
