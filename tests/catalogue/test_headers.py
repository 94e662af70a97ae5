"""Inferring a column's role from its header."""

import pytest

from sfumato.catalogue.headers import MatchLevel, classify_header, find_role_columns

# The headers of each role, separated by semicolons. Those under None have no role, or an ambiguous one.
HEADERS_BY_ROLE = {
    "artist": "Dublin Core:Creator; dc.contributor.author; http://purl.org/dc/elements/1.1/creator; Künstler/in; "
    "Artist(s); all_artists; creator.full_name; Artist 2; Konstnär; Автор; 作者名; Nom de l'artiste",
    "date": "Dated; dc.date.issued; Date of Creation; full_year; Entstehungszeit; Fecha de ejecución; Date (text)",
    "title": "dc.title[en_US]; dcterms:title; Titre de l'œuvre; Tytuł; 作品名",
    "style": "style_title; Stroming",
    "place": "Culture; place_of_origin; Country; École; Entstehungsort; Plaats van vervaardiging; Escuela",
    "kind": "Classification; Object Name; artwork_type_title; Objekttyp; Domaine; Tipologia; Objectnaam",
    "start": "Object Begin Date; DateBeginYear; dateRange.startYear; Datierung von; creation_date_earliest; beginyear",
    "end": "End Date; date_end; Datering tot; Année de fin",
    "born": "Artist Begin Date; creator_dob; creator.birth_date; contributors.birthYear; Geburtsjahr",
    "died": "Artist End Date; Year of death",
    "life": "ArtistBio; Artist Display Bio; Lebensdaten; Artist dates",
    "qualifier": "Artist Prefix; creators.qualifier",
    None: "Date Added; Date Received; AccessionYear; Metadata Date; dc.date.accessioned; DateTime; photo.date; "
    "Date Seen; Erwerbungsjahr; Date d'acquisition; Fecha de ingreso; Artist Nationality; artist_id; Location; "
    "Sitter's country; Place of birth; Artist Country; Current place; File type; photo.title; date_qualifier_title; "
    "Sitter birth year; Name; @type; lastupdate; artistid; birthplace; Exhibition start date",
}


def get_unambiguous_role(header):
    match = classify_header(header)
    return match.role if match and match.level < MatchLevel.AMBIGUOUS else None


def test_find_role_columns_ignores_similar_headers():
    columns = ["Artist Nationality", "Acquisition Date", "Primary Artist", "FILE NAME", "DateMade", "in_style_of"]
    assert find_role_columns("file", columns) == ["FILE NAME"]
    assert find_role_columns("artist", columns) == ["Primary Artist"]
    assert find_role_columns("date", columns) == ["DateMade"]
    assert find_role_columns("style", columns) == []


@pytest.mark.parametrize("role", HEADERS_BY_ROLE)
def test_classify_header_returns_the_role(role):
    headers = HEADERS_BY_ROLE[role].split("; ")
    assert {header: get_unambiguous_role(header) for header in headers} == dict.fromkeys(headers, role)
