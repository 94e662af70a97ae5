"""Parsing catalogue dates into year ranges."""

from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sfumato import parse_date
from sfumato.catalogue.dates import parse_date_cell

DATES = [
    ("c. 1606-7", 1606, 1607),
    ("?1830\u20132", 1830, 1832),
    ("1799-02", 1799, 1802),
    ("c. 1725/50.", 1725, 1750),
    ("between 1845 and 1846", 1845, 1846),
    ("1630s", 1630, 1639),
    ("early 1630's", 1630, 1633),
    ("[187-?]", 1870, 1879),
    ("1500s", 1500, 1599),
    ("17th century", 1600, 1699),
    ("late 17th century", 1670, 1699),
    ("Mid-Seventeenth Century", 1630, 1670),
    ("late 16th-early 17th C", 1570, 1630),
    ("late 17th-first half 18th century", 1670, 1749),
    ("2nd-3rd quarter 16th Century", 1525, 1574),
    ("first decade of the 15th century", 1400, 1409),
    ("16c", 1500, 1599),
    ("3rd century", 200, 299),
    ("after 1478", 1478, None),
    ("1480 or later", 1480, None),
    ("not before 1478", 1478, None),
    ("before October, 1797", None, 1797),
    ("not after 1520", None, 1520),
    ("after 1500, before 1520", 1500, 1520),
    ("Nov. 1964", 1964, 1964),
    ("12 November 1964", 1964, 1964),
    ("November 12, 1964", 1964, 1964),
    ("12-Nov-1964", 1964, 1964),
    ("1964-11", 1964, 1964),
    ("1964-11-12T00:00:00Z", 1964, 1964),
    ("12/11/1964", 1964, 1964),
    ("12.11.1964", 1964, 1964),
    ("1891, cast 1925", 1891, 1891),
    ("500 BC", -500, -500),
    ("c. 520-510 B.C.E.", -520, -510),
    ("5th century BC", -500, -401),
    ("27 BC - AD 14", -27, 14),
    ("AD 79", 79, 79),
    ("17de eeuw", 1600, 1699),
    ("eerste helft 17e eeuw", 1600, 1649),
    ("laatste kwart zeventiende eeuw", 1675, 1699),
    ("na ca. 1610 - after c. 1610", 1610, None),
    ("vóór 1650", None, 1650),
    ("3 maart 1650", 1650, 1650),
    ("um 1650", 1650, 1650),
    ("Ende des 17. Jahrhunderts", 1670, 1699),
    ("2. Hälfte 17. Jh.", 1650, 1699),
    ("16./17. Jh.", 1500, 1699),
    ("1920er Jahre", 1920, 1929),
    ("300 v. Chr.", -300, -300),
    ("XVIIe siècle", 1600, 1699),
    ("première moitié du XVIIIe siècle", 1700, 1749),
    ("fin du 19ème siècle", 1870, 1899),
    ("entre 1503 et 1506", 1503, 1506),
    ("années 1920", 1920, 1929),
    ("50 av. J.-C.", -50, -50),
    ("sec. XVII", 1600, 1699),
    ("prima metà del XVI secolo", 1500, 1549),
    ("metà del Seicento", 1630, 1670),
    ("prima del 1520", None, 1520),
    ("dopo il 1520", 1520, None),
    ("1520 ca.", 1520, 1520),
    ("-1350", -1350, -1350),
    ("-0330-06-25", -330, -330),
    ("-000330", -330, -330),
    ("-1350 to -1300", -1350, -1300),
    ("-1350--1300", -1350, -1300),
    ("-0030/0014", -30, 14),
    ("c. -700", -700, -700),
    ("1650 -1660", 1650, 1660),
    ("3,000 BC", -3000, -3000),
    ("Sui dynasty", 581, 618),
    ("Song dynasty (960-1279)", 960, 1279),
    ("Eastern Han dynasty (A.D. 25-220)", 25, 220),
    ("Tang dynasty (618-906), c. 725/50", 725, 750),
    ("Qing dynasty (1644-1911), 19th century", 1800, 1899),
    ("Qing dynasty (1644-1911), Kangxi period (1662-1722)", 1662, 1722),
    ("Qing dynasty, Qianlong reign mark and period", 1736, 1795),
    ("late Ming/early Qing dynasty, 17th century", 1600, 1699),
    ("Yuan or Ming dynasty", 1271, 1644),
    ("Ming dynasty (1368-1644) or later", 1368, None),
    ("Western Zhou dynasty, 1046-771 B.C.", -1046, -771),
    ("Han dynasty; decoration: 20th century", -206, 220),
    ("Dynasty 18, ca. 1479-1425 B.C.", -1479, -1425),
    ("Safavid period (1501-1722)", 1501, 1722),
    ("Edo period", 1615, 1868),
    ("late Edo", 1615, 1868),
    ("Edo-Zeit", 1615, 1868),
    ("époque Muromachi", 1392, 1573),
    ("Meiji 23", 1890, 1890),
    ("Shōwa era, 1930s", 1930, 1939),
    ("明治23年", 1890, 1890),
    ("江戸時代", 1615, 1868),
    ("江戸時代・18世紀", 1700, 1799),
    ("清代", 1644, 1911),
    ("1920年代", 1920, 1929),
    ("1831年頃", 1831, 1831),
    ("n.d. [1660-1670]", 1660, 1670),
    ("AH 1020 [1611]", 1611, 1611),
    ("Qing dynasty [1700-1750]", 1700, 1750),
    ("hacia 1650", 1650, 1650),
    ("primera mitad del siglo XVII", 1600, 1649),
    ("finales del s. XVI", 1570, 1599),
    ("antes de 1520", None, 1520),
    ("século XVIII", 1700, 1799),
    ("1900-talet", 1900, 1999),
    ("1630-talet", 1630, 1639),
    ("2. poł. XVII w.", 1650, 1699),
    ("конец XIX века", 1870, 1899),
    ("17. století", 1600, 1699),
    ("1650.0", 1650, 1650),
    ("-1,200", -1200, -1200),
    ("1 650", 1650, 1650),
    (1650, 1650, 1650),
    (1650.0, 1650, 1650),
    (date(1964, 11, 2), 1964, 1964),
    (datetime(1964, 11, 2, 9, 30), 1964, 1964),
]


@pytest.mark.parametrize(("text", "start", "end"), DATES)
def test_parse_date_returns_start_and_end_year(text, start, end):
    parsed = parse_date(text)
    assert parsed.start == start
    assert parsed.end == end


@pytest.mark.parametrize(
    "text",
    [
        "",
        None,
        float("nan"),
        "n.d.",
        "undated",
        "Jan-47",
        "42005",
        "120 x 140 cm",
        "inv. 1234",
        "AH 1020",
        "1650-1600",
        "9999",
    ],
)
def test_unparseable_date_returns_none(text):
    assert parse_date(text) is None


@pytest.mark.parametrize("text", ["c.1606", "vers 1606", "um 1606", "omstreeks 1606", "1606 circa", "1606?"])
def test_circa_sets_a_flag_and_does_not_widen_the_range(text):
    assert vars(parse_date(text)) == {"start": 1606, "end": 1606, "circa": True}
    assert not parse_date("17th c.").circa


@given(st.integers(1000, 2000), st.integers(1, 12), st.sampled_from(["-", "\u2013", " - ", " to ", "/"]))
def test_abbreviated_end_year_equals_the_full_year(start, length, dash):
    end = start + length
    assert parse_date(f"{start}{dash}{str(end)[2:]}") == parse_date(f"{start}{dash}{end}")
    assert parse_date(f"{start}{dash}{end}").end == end


DATE_TOKENS = [token for text, _, _ in DATES for token in str(text).split()] + ["-", "0", "("]


@given(st.lists(st.sampled_from(DATE_TOKENS), max_size=8) | st.lists(st.text()))
def test_any_text_parses_to_an_ordered_range_or_none(tokens):
    parsed = parse_date(" ".join(tokens))
    if parsed:
        bounds = [bound for bound in (parsed.start, parsed.end) if bound is not None]
        assert bounds
        assert bounds == sorted(bounds)


@pytest.mark.parametrize(("cell", "year"), [("42005", 2015), ("25569", 1970), ("16355", None), ("19001.0", None)])
def test_five_digits_are_an_excel_serial_date_unless_they_start_with_a_year(cell, year):
    assert getattr(parse_date_cell(cell), "start", None) == year
