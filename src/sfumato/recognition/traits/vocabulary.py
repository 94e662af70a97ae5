"""The trait scales and trait words, and the text prompts from which their zero-shot scores are computed."""

from typing import NamedTuple


class TraitScale(NamedTuple):
    """A trait with a value from 0 to 1.

    Attributes:
        label: The display name.
        low: The name of the pole at 0.
        high: The name of the pole at 1.
        comparative: The phrase for a picture whose value is higher than another's.
        thresholds: A picture is called `low` at or below the first, and `high` at or above the second.
        min_difference: The smallest difference between two pictures that is reported.
    """

    label: str
    low: str
    high: str
    comparative: str
    thresholds: tuple[float, float] = (0.3, 0.6)
    min_difference: float = 0.2


WOLFFLIN_PAIRS = {
    # The raters found most works painterly: their median is 0.75.
    "linear_painterly": TraitScale("Linear or painterly", "linear", "painterly", "more painterly", (0.52, 0.8)),
    # This pair is predicted least accurately, so its thresholds are stricter.
    "planar_recessional": TraitScale(
        "Planar or recessional", "planar", "recessional", "more recessional", (0.25, 0.62), 0.25
    ),
    "closed_open": TraitScale("Closed or open form", "closed in form", "open in form", "more open in form"),
    "multiplicity_unity": TraitScale("Multiplicity or unity", "distinct in its parts", "unified", "more unified"),
    # In the ratings, this pair correlates with the subject, and nearly every portrait has a low value.
    "absolute_relative_clarity": TraitScale(
        "Absolute or relative clarity",
        "absolute in clarity",
        "relative in clarity",
        "more relative in clarity",
        (0.1, 0.65),
    ),
}
MEASURED_SCALES = {
    "lightness": TraitScale("Tone", "dark", "light", "lighter", (0.25, 0.55), 0.15),
    "contrast": TraitScale("Contrast", "low in contrast", "high in contrast", "higher in contrast", (0.35, 0.7), 0.25),
    "colourfulness": TraitScale("Colour", "muted", "colourful", "more colourful", (0.17, 0.5), 0.25),
    "warmth": TraitScale("Warmth", "cool", "warm", "warmer", (0.42, 0.85), 0.3),
}
TRAIT_SCALES = WOLFFLIN_PAIRS | MEASURED_SCALES
# Prompts for the low and the high pole of a pair. There are few ratings, so the regression starts from these.
POLE_PROMPTS = {
    "linear_painterly": (
        ["a painting with crisp, sharp outlines and precise contours", "a linear, hard-edged painting"],
        ["a painterly painting with loose, soft, blended brushwork", "a hazy painting with blurred edges"],
    ),
    "planar_recessional": (
        ["a flat picture with no depth", "a frontal composition, figures side by side against a flat backdrop"],
        [
            "a painting with deep space and receding perspective",
            "a painting with a diagonal composition leading into the distance",
        ],
    ),
}


class TraitWord(NamedTuple):
    """An attribute that is detected by zero-shot classification.

    Attributes:
        prevalence: The fraction of the training pictures, or of their portraits, that the word is applied to.
        prompts: The text prompts that describe it.
    """

    prevalence: float
    prompts: list[str]


class TraitGroup(NamedTuple):
    """A set of mutually exclusive words, of which at most one applies to a picture.

    Attributes:
        label: The display name.
        portraits_only: Whether the words apply only to portraits.
        words: The words, by their display text.
        negative_prompts: Prompts for the alternatives that have no word.
    """

    label: str
    portraits_only: bool
    words: dict[str, TraitWord]
    negative_prompts: list[str]


def _build_portrait_prompts(*sitters: str) -> list[str]:
    """Return the prompt "a portrait of ..." for each of `sitters`."""
    return [f"a portrait of {sitter}" for sitter in sitters]


def _make_portrait_word(prevalence: float, *sitters: str) -> TraitWord:
    """Return a word whose prompts describe portraits of `sitters`."""
    return TraitWord(prevalence, _build_portrait_prompts(*sitters))


# The keys of the groups that other modules treat specially.
PORTRAIT = "subject"
FRAME = "frame"
INSCRIPTION = "inscription"
TRAIT_GROUPS = {
    PORTRAIT: TraitGroup(
        "Subject",
        False,
        {"a portrait": _make_portrait_word(0.64, "a man", "a woman", "a child")},
        [
            "a group portrait of several people",
            "a painting of a scene with many figures",
            "a religious painting of saints",
            "a mythological painting with nudes",
            "a genre scene of everyday life",
            "a landscape painting",
            "a seascape painting",
            "a painting of a city view",
            "a still life painting",
            "a painting of flowers in a vase",
            "an abstract painting",
            "a painting of animals",
            "a painting of an interior",
        ],
    ),
    "handling": TraitGroup(
        "Handling",
        False,
        {
            "a smooth finish": TraitWord(
                0.055,
                [
                    "a painting with a smooth, polished finish and fine precise detail",
                    "a meticulously detailed painting with invisible brushstrokes",
                ],
            ),
            "loose brushwork": TraitWord(
                0.045, ["a painting with loose, sketchy, visible brushstrokes", "a freely brushed oil sketch"]
            ),
            "bold strokes": TraitWord(0.02, ["a painting with thick impasto brushstrokes"]),
        },
        ["a picture in flat areas of colour with bold outlines", "a pointillist painting made of small dots"],
    ),
    "light": TraitGroup(
        "Light",
        False,
        {
            "light against darkness": TraitWord(
                0.06,
                [
                    "a painting with dramatic chiaroscuro, strong light and deep shadows",
                    "a figure lit by a spotlight emerging from darkness",
                    "a dark tenebrist painting",
                ],
            ),
            "daylight": TraitWord(0.04, ["a painting outdoors in bright daylight", "a sunlit painting with blue sky"]),
        },
        [
            "a painting in soft diffuse light",
            "a bright, pale painting",
            "a black and white photograph of a painting",
            "a painting",
        ],
    ),
    "format": TraitGroup(
        "Format",
        True,
        {
            "bust length": TraitWord(
                0.24, ["a head and shoulders portrait", "a bust-length portrait", "a close-up portrait of a face"]
            ),
            "half or three-quarter length": TraitWord(
                0.16,
                [
                    "a half-length portrait showing the hands",
                    "a three-quarter-length portrait of a seated person",
                    "a waist-up portrait with hands",
                ],
            ),
            "full length": TraitWord(
                0.03,
                [
                    "a full-length portrait of a standing person, from head to feet",
                    "a full-length portrait showing legs and shoes",
                ],
            ),
        },
        [],
    ),
    "shape": TraitGroup(
        "Shape",
        True,
        {"an oval or round field": TraitWord(0.08, ["an oval portrait", "a round portrait, a tondo"])},
        ["a rectangular portrait", "a portrait"],
    ),
    "costume": TraitGroup(
        "Costume",
        True,
        {
            "a ruff": _make_portrait_word(
                0.033, "a person wearing a large white ruff collar", "a person in a millstone ruff"
            ),
            "armour": _make_portrait_word(0.009, "a man wearing steel armour"),
            "a wig": _make_portrait_word(0.055, "a man wearing a powdered wig", "a man in a long curly periwig"),
            "a uniform": _make_portrait_word(0.007, "an officer in military uniform with epaulettes"),
            "a cap or bonnet": _make_portrait_word(0.011, "a woman wearing a white cap or bonnet"),
            "a suit": _make_portrait_word(0.018, "a man in a suit and tie"),
            "a dark coat with white linen": _make_portrait_word(0.033, "a man in a dark coat and white cravat"),
        },
        _build_portrait_prompts(
            "a person wearing a flat white lace collar",
            "a man in black with a flat white collar",
            "a cardinal, pope or bishop in vestments",
            "a monk or nun in a habit",
            "a person in a fur-trimmed robe",
            "a woman in a dress",
            "a woman in a silk gown",
            "a man in a black doublet",
            "a man in a hat",
            "a man",
            "a woman",
            "a child",
        ),
    ),
    FRAME: TraitGroup(
        "Frame",
        False,
        {
            "a frame": TraitWord(
                0.028,
                ["a painting in an ornate gilded frame", "a painting in a wooden picture frame", "a framed painting"],
            )
        },
        ["a painting", "a portrait", "an unframed painting"],
    ),
    INSCRIPTION: TraitGroup(
        "Lettering",
        False,
        {
            "lettering": TraitWord(
                0.014,
                [
                    "a painting with an inscription in large letters",
                    "a portrait with a name written on it",
                    "a portrait with text and lettering",
                ],
            )
        },
        ["a painting", "a portrait", "a portrait with a plain background"],
    ),
}
# The words in the order of the trait model's score columns, which follow the columns of `WOLFFLIN_PAIRS`.
SCORED_WORDS = [word for group in TRAIT_GROUPS.values() for word in group.words]
# The possible words of each scale and each group.
TRAIT_WORDS = {name: [scale.low, scale.high] for name, scale in TRAIT_SCALES.items()} | {
    name: list(group.words) for name, group in TRAIT_GROUPS.items()
}
TRAIT_LABELS = {name: trait.label for name, trait in (TRAIT_SCALES | TRAIT_GROUPS).items()}
