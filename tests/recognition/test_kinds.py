"""The model of object kinds and traditions, and parsing a catalogue's terms for them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sfumato.arrays import l2_normalize
from sfumato.recognition.kinds.catalogue_terms import parse_country, parse_kinds, parse_traditions
from sfumato.recognition.kinds.model import (
    apply_catalogue_constraints,
    load_shipped_kind_model,
    select_top_kinds,
    select_top_traditions,
)
from sfumato.recognition.kinds.prompt_classes import KINDS, PROMPT_CLASSES, TRADITIONS
from sfumato.shipped.kind_fitting import build_prompt_class_mask, fit_kind_model


def build_kind_probabilities(**probabilities):
    """Return one row of kind and tradition probabilities. In a keyword, an underscore stands for a space."""
    return np.array([[probabilities.get(name.replace(" ", "_"), 0) for name in (*KINDS, *TRADITIONS)]], np.float32)


@pytest.mark.parametrize(
    ("probabilities", "expected_label", "expected_probability"),
    [
        ({"print": 0.7, "drawing": 0.3}, "print", 0.7),
        ({"print": 0.3, "drawing": 0.3, "painting": 0.4}, "work on paper", 0.6),
        ({"ceramic": 0.5, "glass": 0.4, "textile": 0.1}, "object", 0.9),
    ],
)
def test_low_confidence_kind_falls_back_to_its_family(probabilities, expected_label, expected_probability):
    top_kind = select_top_kinds(build_kind_probabilities(**probabilities)).describe_row(0)
    assert top_kind == {"label": expected_label, "probability": pytest.approx(expected_probability)}


def test_low_confidence_or_other_tradition_has_an_empty_label():
    rows = np.vstack(
        [
            build_kind_probabilities(Chinese=0.5, Japanese=0.5),
            build_kind_probabilities(other=0.9, Western=0.1),
            build_kind_probabilities(South_Asian=0.9),
        ]
    )
    assert select_top_traditions(rows).labels.tolist() == ["", "", "South Asian"]


def test_catalogue_constraints_restrict_the_classes_and_the_model_ranks_the_remainder():
    probabilities = build_kind_probabilities(painting=1, Western=0.8, Byzantine=0.01, Chinese=0.19)
    kind_mask = np.isin(KINDS, "ceramic")[None]
    tradition_mask = np.isin(TRADITIONS, ["Chinese", "Japanese"])[None]
    constrained = apply_catalogue_constraints(probabilities, kind_mask, tradition_mask)
    assert select_top_kinds(constrained).labels[0] == "ceramic"
    assert select_top_traditions(constrained).labels[0] == "Chinese"

    unconstrained = apply_catalogue_constraints(probabilities, np.zeros_like(kind_mask), np.zeros_like(tradition_mask))
    assert unconstrained == pytest.approx(probabilities)


def test_fitting_corrects_zero_shot_errors_and_preserves_classes_without_examples():
    rng = np.random.default_rng(0)
    text_embeddings = l2_normalize(rng.normal(size=(len(PROMPT_CLASSES), 96))).astype(np.float32)

    def sample_features(kind, tradition):
        class_indices = np.flatnonzero(build_prompt_class_mask([kind], [tradition]))
        return 0.12 * text_embeddings[rng.choice(class_indices, 40)]

    def sample_misclassified_features():
        """Return Chinese paintings that the text embeddings alone classify as Japanese prints."""
        return sample_features("print", "Japanese") + sample_features("painting", "Chinese") / 2 + 0.2 * np.eye(96)[0]

    chinese_train_features = sample_misclassified_features()
    chinese_test_features = sample_misclassified_features()
    train_features = np.vstack(
        [chinese_train_features, sample_features("painting", "Western"), sample_features("painting", "South Asian")]
    )
    class_masks = [
        build_prompt_class_mask(["painting"], [tradition]) for tradition in ("Chinese", "Western", "South Asian")
    ]
    model = fit_kind_model(
        train_features.astype(np.float32), np.repeat(class_masks, 40, axis=0), np.ones(120), text_embeddings
    )

    kinds = select_top_kinds(model.predict_probabilities(chinese_test_features))
    assert (kinds.labels == "painting").mean() > 0.8
    traditions = select_top_traditions(model.predict_probabilities(sample_features("painting", "Islamic")))
    assert (traditions.labels == "Islamic").mean() > 0.8


def test_shipped_model_matches_the_prompt_classes():
    model = load_shipped_kind_model()
    assert model.card["kinds"] == list(KINDS)
    assert model.card["traditions"] == list(TRADITIONS)
    assert len(model.arrays["bias"]) == len(PROMPT_CLASSES)


@pytest.mark.parametrize(
    ("cell", "kinds"),
    [
        ("Paintings", {"painting"}),
        ("Gemälde", {"painting"}),
        ("gelatin silver print", {"photograph"}),
        ("Prints and Drawings", {"print", "drawing"}),
        ("Textiles-Woven", {"textile"}),
        ("Hanging scroll", {"painting", "manuscript"}),
        ("版画", {"print"}),
        ("Still image", set()),
        ("painted blueprint", set()),
    ],
)
def test_kinds_are_parsed_from_a_cell(cell, kinds):
    assert parse_kinds(cell) == kinds


@pytest.mark.parametrize(
    ("cell", "traditions", "country"),
    [
        ("Dutch", {"Western", "Byzantine"}, "Netherlands"),
        ("Delft, Holland", {"Western", "Byzantine"}, "Netherlands"),
        ("Southern Netherlands", {"Western", "Byzantine"}, "Belgium"),
        ("China, Ming dynasty", {"Chinese"}, "China"),
        ("Mughal India", {"South Asian"}, "India"),
        ("American Indian", {"other"}, ""),
        ("African American", {"Western", "other"}, "United States"),
        ("Ancient Greek", {"other"}, ""),
        ("Europe", {"Western", "Byzantine"}, ""),
        ("Indianapolis", set(), "indianapolis"),
        ("Unknown", set(), ""),
    ],
)
def test_traditions_and_country_are_parsed_from_a_cell(cell, traditions, country):
    assert parse_traditions(cell) == traditions
    assert parse_country(cell) == country


@given(st.text(max_size=40))
def test_term_is_recognized_when_arbitrary_text_follows(text):
    assert "ceramic" in parse_kinds(f"Porcelain; {text}")
    assert "Japanese" in parse_traditions(f"Japan; {text}")
