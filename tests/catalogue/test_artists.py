"""Parsing artist cells, and resolving the spellings of a name to one person."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sfumato import parse_artist, parse_makers
from sfumato.catalogue.artists.name_resolution import resolve_canonical_names


@pytest.mark.parametrize(
    ("text", "name", "qualifier"),
    [
        ("Bray, Jan de, ca.1627-1697", "Jan de Bray", None),
        ("Bellows, George (American, 1882-1925)", "George Bellows", None),
        ("schilder: Werff, Adriaen van der", "Adriaen van der Werff", None),
        ("John Constable, English, 1776 - 1837", "John Constable", None),
        ("Hayter, George, Sir", "Sir George Hayter", None),
        ("Holbein the Younger, Hans", "Hans Holbein the Younger", None),
        ("Cranach, Lucas, d. Ä.", "Lucas Cranach the Elder", None),
        ("Delff, Jacob Willemsz. (II)", "Jacob Willemsz. Delff II", None),
        ("Leonardo, da Vinci, 1452-1519", "Leonardo da Vinci", None),
        ("French, Daniel Chester", "Daniel Chester French", None),
        ("John Elder", "John Elder", None),
        ("Pieter de Jonge", "Pieter de Jonge", None),
        ("Master of 1518", "Master of 1518", None),
        ("Master of the Female Half-Lengths", "Master of the Female Half-Lengths", None),
        ("Workshop of Rogier van der Weyden, about 1399 - 1464", "Rogier van der Weyden", "workshop of"),
        ("Honthorst, Gerrit van (studio of)", "Gerrit van Honthorst", "workshop of"),
        ("atelier van schilder: Hals, Frans", "Frans Hals", "workshop of"),
        ("Circle of Titian", "Titian", "circle of"),
        ("Francis Cotes (after)", "Francis Cotes", "after"),
        ("kopie naar schilder: Netscher, Caspar", "Caspar Netscher", "after"),
        ("Bordone, Paris, 1500-1571. Attributed.", "Paris Bordone", "attributed to"),
        ("kopie naar schilder: Netscher, Caspar; schilder: Dijk, Philip van", "Philip van Dijk", None),
        ("Rembrandt (?)", "Rembrandt", "attributed to"),
        ("Unknown artist, after Anthony van Dyck", None, "after"),
        ("Jan Steen (Dutch, 1626 - after 1679)", "Jan Steen", None),
        ("Jan Steen (Dutch, probably 1626 - 1679)", "Jan Steen", None),
        ("Anonymous", None, None),
        ("Italian, 16th century", None, None),
        ("Venetian School", None, None),
        ("Claude Monet, Alfred Sisley", "Claude Monet", None),
        ("Utagawa Hiroshige, Keisai Eisen", "Utagawa Hiroshige", None),
        ("Vigée Le Brun, Élisabeth Louise", "Élisabeth Louise Vigée Le Brun", None),
        ("Burne Jones, Edward Coley", "Edward Coley Burne Jones", None),
        ("Sorolla y Bastida, Joaquín", "Joaquín Sorolla y Bastida", None),
        ("Jan Steen (1626-1679), Gerrit Dou (1613-1675)", "Jan Steen", None),
        ("Peter Paul Rubens and Frans Snyders", "Peter Paul Rubens", None),
        ("Currier & Ives", "Currier & Ives", None),
        ("Peter Paul Rubens and Workshop", "Peter Paul Rubens", "workshop of"),
        ("Carlo Crivelli$Workshop of Vittore Crivelli", "Carlo Crivelli", None),
        ("Sir Edwin Landseer, R.A.", "Sir Edwin Landseer", None),
        ("Benjamin West P.R.A.", "Benjamin West", None),
        ("Richard Wilson RA (1714-1782)", "Richard Wilson", None),
        ("Blakelock, R.A.", "R.A. Blakelock", None),
        ("Simon Vouet, peintre", "Simon Vouet", None),
        ("Murillo, Bartolomé Esteban, pintor", "Bartolomé Esteban Murillo", None),
        ("Watteau, Antoine (1684-1721). Peintre", "Antoine Watteau", None),
        ("RIGAUD Hyacinthe (atelier)", "Hyacinthe RIGAUD", "workshop of"),
        ("Maler, Hans, 1500-1529", "Hans Maler", None),
        ("Bordone, Paris", "Paris Bordone", None),
        ("dans le genre d'Antoine Watteau", "Antoine Watteau", "manner of"),
        ("Círculo de José de Ribera", "José de Ribera", "circle of"),
        ("Dürer, Albrecht (Kopie nach)", "Albrecht Dürer", "after"),
        ("Roslin, Alexander (tillskriven)", "Alexander Roslin", "attributed to"),
        ("Carle Vernet le fils", "Carle Vernet the Younger", None),
        ("Frans Francken de Jonge", "Frans Francken the Younger", None),
        ("Meister von 1518 (tätig um 1520)", "Meister von 1518", None),
        ("Sitter: Paul Revere; Artist: Gilbert Stuart", "Gilbert Stuart", None),
        ("Published by John Boydell | Engraved by William Woollett", "William Woollett", None),
        ("Goupil, Adolphe (1806-1893). Éditeur", None, None),
        ("Jane Doe (photographer)", None, None),
        ("Hendrick Goltzius (artist and publisher)", "Hendrick Goltzius", None),
        ("designer: Maarten de Vos; engraver: Jan Sadeler", "Jan Sadeler", None),
        ("Cornelis Cort, after Titian", "Cornelis Cort", None),
        ("David Lucas (after John Constable)", "David Lucas", None),
        ("After Titian; Publisher: Hieronymus Cock", "Titian", "after"),
        ("French 16th Century", None, None),
        ("15th Century French", None, None),
        ("18th Century France", None, None),
        ("Italian School 17th Century", None, None),
        ("Antwerp 16th Century", None, None),
        ("Florence", None, None),
        ("Emilian Italian", None, None),
        ("Netherlandish Master", None, None),
        ("Master of the", None, None),
        ("a Painter from the Rome", None, None),
        ("Ancient Greek", None, None),
        ("Moche", None, None),
        ("Ming dynasty", None, None),
        ("Anónimo", None, None),
        ("Master of Delft", "Master of Delft", None),
        ("Berlin Painter", "Berlin Painter", None),
        ("Beardsley Limner", "Beardsley Limner", None),
        ("Master A", "Master A", None),
        ("Benjamin West", "Benjamin West", None),
        ("Maya Lin", "Maya Lin", None),
        ("After Gerard ter Borch\nDutch, Zwolle 1617-1681", "Gerard ter Borch", "after"),
        ("Pittore lombardo", None, None),
        ("Süddeutsch, um 1500", None, None),
        ("Hans Maler, tätig um 1500-1529", "Hans Maler", None),
        ("Jean (Hans) Arp, Sophie Taeuber-Arp", "Jean Arp", None),
        (None, None, None),
    ],
)
def test_parse_artist_returns_name_and_qualifier(text, name, qualifier):
    artist = parse_artist(text)
    assert artist.name == name
    assert artist.qualifier == qualifier


def test_parse_makers_returns_role_and_lifespan_of_every_maker():
    makers = parse_makers("Publisher: Hieronymus Cock (1518-70)|Circle of Jan Steen\nDutch, 1626-1679")
    assert [(maker.name, maker.qualifier, maker.role, maker.born, maker.died) for maker in makers] == [
        ("Hieronymus Cock", None, "publisher", 1518, 1570),
        ("Jan Steen", "circle of", None, 1626, 1679),
    ]


def count_distinct_artists(spellings):
    artists = [parse_artist(spelling) for spelling in spellings]
    canonical_names = resolve_canonical_names(artists)
    return len({canonical_names[artist] for artist in artists})


@pytest.mark.parametrize(
    "spellings",
    [
        ("Albrecht Dürer", "DURER, Albrecht, 1471-1528"),
        ("Sir Peter Lely", "Lely, Peter"),
        ("Rembrandt", "Rembrandt van Rijn", "Rembrandt Harmensz. van Rijn (1606-1669)"),
        ("John Singleton Copley", "J. S. Copley", "John Copley"),
        ("Titian (1477-1576)", "Titian (c. 1488-1576)"),
        ("Hans Holbein the Younger", "Holbein, Hans, II"),
    ],
)
def test_spellings_of_one_person_resolve_to_one_name(spellings):
    assert count_distinct_artists(spellings) == 1


@pytest.mark.parametrize(
    "spellings",
    [
        ("Hans Holbein the Elder", "Hans Holbein the Younger", "Hans Holbein"),
        ("Pieter Bruegel the Elder (1525-1569)", "Pieter Bruegel the Younger (1525-1569)"),
        ("William Hamilton, 1751-1801", "William Hamilton, 1820-1890"),
        ("Giovanni Bellini", "Gentile Bellini", "G. Bellini", "Bellini"),
        ("Jan van Kessel (1626-1679)", "Jan van Kessel (1641-1680)"),
        ("Hans Holbein (1465-1524)", "Hans Holbein (1497-43)"),
        ("Pieter Claesz (1597-1660)", "Pieter Claesz Soutman (1593-1657)"),
        ("Master of 1416", "Master of 1419"),
        ("Raphael", "Raphael Kirchner"),
        ("Édouard Manet", "Édouard Monet"),
        ("Louis Martin", "Louise Martin"),
        ("Rembrandt van Rijn", "Rembrandt Peale"),
    ],
)
def test_different_people_resolve_to_distinct_names(spellings):
    assert count_distinct_artists(spellings) == len(spellings)


NAME_PARTS = st.from_regex(r"[BGKW][aou][bgkz][aou][bgkz]{1,2}", fullmatch=True)


@given(
    given_name=NAME_PARTS,
    surname=NAME_PARTS,
    particle=st.sampled_from(["", " van", " de la"]),
    lifespan=st.sampled_from(["", ", 1600-1660", " (Dutch, b. 1600)"]),
)
def test_inverted_and_natural_order_parse_to_the_same_name(given_name, surname, particle, lifespan):
    expected = f"{given_name}{particle} {surname}"
    assert parse_artist(f"{surname}, {given_name}{particle}{lifespan}").name == expected
    assert parse_artist(expected + lifespan).name == expected


@given(st.lists(st.text(), max_size=5))
def test_every_named_artist_gets_a_canonical_name(texts):
    artists = [parse_artist(text) for text in texts]
    assert set(resolve_canonical_names(artists)) == {artist for artist in artists if artist.name}
