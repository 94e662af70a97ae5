"""A year span that is too short for a life means years of activity, in every query."""

import pytest


@pytest.mark.parametrize("years", ["(1510-1527)", "(1510-26)", "(1510\u20131528)", "(active 1510-1527)"])
def test_attribution_allows_dates_within_the_years_of_activity(indexed_collection, years):
    indexed_collection.correct_all("artist", dict.fromkeys(range(2, 11), f"Jan Provost {years}"))
    indexed_collection.correct_all("artist", dict.fromkeys(range(11, 21), "Anna Stipple"))

    def list_candidates(date):
        return [candidate["artist"] for candidate in indexed_collection.attribute(1, date=date)["candidates"]]

    assert "Jan Provost" in list_candidates("1515")
    assert "Jan Provost" not in list_candidates("1490")
    assert "Jan Provost" not in list_candidates("1560")


def test_artist_page_and_doubts_read_a_short_span_as_activity(indexed_collection):
    indexed_collection.correct_all("artist", dict.fromkeys([1, 2], "Jan Provost (1510-1527)"))
    indexed_collection.correct_all("date", {1: "1511", 2: "1600"})
    assert indexed_collection.artist("Jan Provost")["life"] == "active 1510\u20131527"
    assert indexed_collection.doubts().query("reason == 'lifetime'")["picture_id"].tolist() == [2]
