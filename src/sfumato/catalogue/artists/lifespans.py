"""Interpret an artist's dates, and derive the years in which the artist can have worked."""

import math
from typing import NamedTuple

# A year span outside this range of lengths is not read as an artist's dates at all.
PLAUSIBLE_SPAN_YEARS = range(16, 110)
# A shorter span gives the years of activity, not the years of birth and death.
MIN_LIFE_YEARS = 19


class CareerLimits(NamedTuple):
    """The bounds of a career, in years.

    Attributes:
        min_age: The age at the earliest possible work.
        max_age: The age at the latest possible work.
        activity_margin: How far a work may lie outside the recorded years of activity.
    """

    min_age: int
    max_age: int
    activity_margin: int


# Attribution offers only artists for whom the date is plausible.
PLAUSIBLE_CAREER = CareerLimits(min_age=12, max_age=90, activity_margin=0)
# A record is doubted only if its date is all but impossible.
POSSIBLE_CAREER = CareerLimits(min_age=5, max_age=100, activity_margin=20)


class Lifespan(NamedTuple):
    """An artist's years of birth and death, and first and last year of activity. None means unknown."""

    born: int | None = None
    died: int | None = None
    active: tuple[int, int] | None = None

    def infer_life_dates(self, limits: CareerLimits) -> tuple[float, float]:
        """Return the years of birth and death, inferring missing ones from `active`. NaN means unknown."""
        first_active, last_active = self.active or (math.nan, math.nan)
        born = self.born or first_active - limits.activity_margin - limits.min_age
        died = self.died or last_active + limits.activity_margin
        return born, died

    def format_sentence(self) -> str:
        """Return a predicate such as "lived from 1606 to 1669", or "" if nothing is known."""
        if self.born and self.died:
            return f"lived from {self.born} to {self.died}"
        active = "\u2013".join(map(str, self.active or ()))
        parts = {"was born in": self.born, "was active": active, "died in": self.died}
        return " and ".join(f"{words} {value}" for words, value in parts.items() if value)

    def format_label(self) -> str:
        """Return a short form such as "active 1510\u20131527", or "" if nothing is known."""
        if self.born and self.died:
            return f"{self.born}\u2013{self.died}"
        return self.format_sentence().replace("was ", "").replace(" in ", " ").replace(" and", ",")

    def to_dict(self) -> dict[str, int | str | None]:
        """Return the `born`, `died` and `life` entries of an artist's page."""
        return {"born": self.born, "died": self.died, "life": self.format_label()}


def validate_year_span(first_year: int, last_year: int) -> tuple[int | None, int | None]:
    """Return the two years if they can be an artist's dates, and otherwise `(None, None)`."""
    if last_year - first_year in PLAUSIBLE_SPAN_YEARS:
        return first_year, last_year
    return None, None


def interpret_dates(born: int | None, died: int | None, active: tuple[int, int] | None) -> Lifespan:
    """Return the lifespan that a record's dates mean. A span under `MIN_LIFE_YEARS` gives the years of activity."""
    if born and died and died - born < MIN_LIFE_YEARS:
        return Lifespan(active=(born, died))
    return Lifespan(born, died, active)


def compute_working_years(
    born: float, died: float, limits: CareerLimits, default: tuple[float, float] = (-math.inf, math.inf)
) -> tuple[float, float]:
    """Return the first and last year in which an artist can have worked.

    Args:
        born: The year of birth, or NaN.
        died: The year of death, or NaN.
        limits: The ages that bound a career.
        default: An estimate from other evidence, for an end that the life dates leave open.
    """
    first_year, last_year = default
    if not math.isnan(born):
        first_year = born + limits.min_age
        last_year = min(last_year, born + limits.max_age)
    if not math.isnan(died):
        first_year = max(first_year, died - limits.max_age)
        last_year = died
    return float(first_year), float(last_year)
