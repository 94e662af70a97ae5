"""Gating style predictions by kind and tradition, and weighting them by the date prior."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_kinds import build_kind_probabilities

from sfumato.recognition.prediction import Prediction
from sfumato.recognition.styles import STYLES
from sfumato.recognition.styles.date_prior import STYLE_PERIODS, compute_date_weights
from sfumato.recognition.styles.gating import gate_predictions

STYLE_NAMES = sorted(STYLE_PERIODS)
NAN = float("nan")
YEARS_OR_NAN = st.integers(-5000, 5000) | st.just(NAN)


def predict_style(style_probabilities, years=None, is_gated=True, **kind_probabilities):
    """Return one picture's result after gating and, if `years` is a (start, end) pair, after the date prior."""
    probabilities = np.array([[style_probabilities.get(name, 0.001) for name in STYLE_NAMES]], np.float32)
    prediction = Prediction(STYLE_NAMES, probabilities / probabilities.sum(), 0.05, np.zeros(1, bool), [])
    style_predictions = gate_predictions(prediction, build_kind_probabilities(**kind_probabilities), is_gated)
    if years is not None:
        start, end = years
        style_predictions = style_predictions.apply_date_prior(np.array([start], float), np.array([end], float))
    return style_predictions.describe_row(0)


def test_every_style_has_a_period():
    assert {style.name for style in STYLES.values()} == set(STYLE_PERIODS)


@pytest.mark.parametrize(
    ("kind_probabilities", "expected_style"),
    [
        ({"painting": 1, "Western": 1}, "Pop Art"),
        ({"drawing": 1, "Western": 0.6}, "Pop Art"),
        ({"print": 1, "Japanese": 1}, "Ukiyo-e"),
        ({"painting": 1, "Byzantine": 0.6}, "Byzantine"),
        ({"painting": 1, "Japanese": 1}, None),
        ({"painting": 1, "Chinese": 1}, None),
        ({"painting": 1, "Western": 0.5, "South_Asian": 0.5}, None),
        ({"ceramic": 1, "Western": 1}, None),
        ({"photograph": 1, "Western": 1}, None),
    ],
)
def test_style_is_predicted_only_for_applicable_kinds_and_traditions(kind_probabilities, expected_style):
    result = predict_style({"Ukiyo-e": 0.6, "Pop Art": 0.3}, **kind_probabilities)
    assert result["style"] == expected_style
    assert result["likely_set"] == ([expected_style] if expected_style else [])
    assert sum(label["probability"] for label in result["labels"]) == pytest.approx(1, abs=1e-4)
    assert predict_style({"Ukiyo-e": 0.6}, is_gated=False, **kind_probabilities)["style"] == "Ukiyo-e"


@pytest.mark.parametrize(
    ("style_probabilities", "years", "expected_style"),
    [
        ({"Rococo": 0.6, "Romanticism": 0.15}, (1827, 1827), "Romanticism"),
        ({"Rococo": 0.6, "Romanticism": 0.15}, (1750, 1750), "Rococo"),
        ({"Rococo": 0.6, "Romanticism": 0.15}, (1700, 1899), "Rococo"),
        ({"Rococo": 0.6, "Romanticism": 0.15}, (1820, NAN), "Romanticism"),
        ({"Rococo": 0.6, "Romanticism": 0.15}, (NAN, NAN), "Rococo"),
        # A revival, or the year of acquisition given as the date.
        ({"Baroque": 0.99}, (1950, 1950), "Baroque"),
        ({"Early Renaissance": 0.6}, (150, 150), None),
    ],
)
def test_date_prior_overrides_only_uncertain_predictions(style_probabilities, years, expected_style):
    assert predict_style(style_probabilities, years, painting=1, Western=1)["style"] == expected_style


@pytest.mark.parametrize(("year", "expected_style"), [(1830, "Ukiyo-e"), (1990, None)])
def test_japanese_print_is_ukiyo_e_only_within_the_period(year, expected_style):
    assert predict_style({"Ukiyo-e": 0.9}, (year, year), print=1, Japanese=1)["style"] == expected_style


@given(YEARS_OR_NAN, YEARS_OR_NAN)
def test_date_weights_are_positive_and_at_most_one(start, end):
    weights = compute_date_weights(STYLE_NAMES, np.array([start], float), np.array([end], float))
    assert (weights > 0).all()
    assert (weights <= 1).all()
