"""Rewrite a date in any language of the vocabulary as digits and a few upper-case English keywords."""

import re

from sfumato.catalogue import vocabulary
from sfumato.catalogue.table import fold_text


def _build_pattern(*keys: str) -> str:
    """Return a regex group that matches any entry under `keys` in the vocabulary's `date_words`."""
    return vocabulary.build_pattern("date_words", *keys)


def _build_keyword_rule(keyword: str) -> tuple[str, str]:
    """Return a rule that replaces each vocabulary entry under `keyword` by the keyword itself."""
    return rf"\b{_build_pattern(keyword)}\b", f" {keyword} "


# A day of the month, such as "3", "03.", "21st" or "1er".
_DAY_OF_MONTH = r"(?:[12]\d|3[01]|0?[1-9])(?:st|nd|rd|th|er|\.)?"
# "seventeenth" maps to "17th", and "seicento" to "17th century".
_ORDINALS_BY_WORD = {
    word: f"{number}th{suffix}"
    for table_name, suffix in (("ordinals", ""), ("centuries", " century"))
    for number, words in vocabulary.load_table(table_name).items()
    for word in words
}
_ROMAN_UNITS = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
_CENTURIES_BY_NUMERAL = {"x" * (number // 10) + _ROMAN_UNITS[number % 10]: number for number in range(1, 22)}

# Pairs of a pattern and its replacement, applied in order to folded text. Keywords are written in upper case, so that
# the lower-case vocabulary of a later rule cannot match them again.
_REWRITE_RULES = [
    # Every dash, the minus sign and the wave dash become a hyphen.
    (r"[\u2010-\u2015\u2212\u301c]", "-"),
    # "dated 1650" -> "1650"
    (rf"^\W*{_build_pattern('opening')} ", ""),
    # Chinese and Japanese affixes: "17世紀" -> "17TH CENTURY", "1630年代" -> "1630s", "1650年頃" -> "1650 CIRCA", and
    # "紀元前500" -> "500 BC".
    (rf"(\d\d?){_build_pattern('joined_century')}", r" \1TH CENTURY "),
    (_build_pattern("joined_decade"), "s "),
    (_build_pattern("joined_year"), " "),
    (_build_pattern("joined_circa"), " CIRCA "),
    (rf"{_build_pattern('joined_bc')} ?(\d+(?:TH CENTURY)?)", r" \1 BC "),
    # "1889-06-18" or "1889-06-18t10:30:00z" -> "1889"
    (r"\b(\d{4})[-/.](?:1[0-2]|0?[1-9])[-/.]\d\d?(?:[t ]\d\d:[\d:.]+(?:z|[+-]\d\d:\d\d)?)?(?!\d)", r"\1"),
    # "18.6.1889" or "6/18/1889 10:30" -> "1889"
    (r"\b\d\d?[-/.] ?\d\d?[-/.] ?(\d{4})\b(?: \d\d?:[\d:]+)?", r"\1"),
    # "6/1889" -> "1889"
    (r"(?<![\d/-])\d\d?[/.](\d{4})\b", r"\1"),
    # "1,200" -> "1200"
    (r"\b(\d),(\d00)\b", r"\1\2"),
    # A month is removed together with its day: "18 june 1889" or "june 18th 1889" -> "1889"
    (
        rf"(?<!\d)(?:{_DAY_OF_MONTH}[ -]*(?:de )?)?(?<![a-z]){_build_pattern('month')}\b\.?[ -]*"
        rf"(?:{_DAY_OF_MONTH}(?!\d))?",
        " ",
    ),
    # "500 b.c.e." -> "500 BC", and "a.d. 79" -> "AD 79"
    (rf"(?<![a-z]){_build_pattern('BC')}", " BC "),
    (rf"(?<![a-z]){_build_pattern('AD')}", " AD "),
    # "1650 or later" or "1990-present" -> "... ONWARD"
    (rf"\b{_build_pattern('ONWARD')}\b|-\s*present\b", " ONWARD "),
    # "1650 or before" -> "1650 BACKWARD", unless another year follows.
    (rf"\b{_build_pattern('BACKWARD')}\b(?! \d)", " BACKWARD "),
    # BEFORE comes first, because the vocabulary of AFTER contains "not BEFORE".
    _build_keyword_rule("BEFORE"),
    _build_keyword_rule("AFTER"),
    # "annees 1630" or "1630's" -> "1630S", and the library form "[163-?]" -> "163S", which the next rule completes.
    (
        rf"\b{_build_pattern('before_decade')} (\d{{3}}0)\b|\b(\d{{3}}0){_build_pattern('decade')}\b"
        r"|\b(\d{3})[-x?]\??(?=\]|$)",
        r" \1\2\3S ",
    ),
    (r"\b(\d{3})S\b", r"\g<1>0S"),
    # "17th", "17e", or the "17." of "17. jh." and "17./18. jh." -> "17TH"
    (
        rf"\b(\d\d?)(?:{_build_pattern('ordinal')}|\.(?= *[a-z]|[-/]\d\d?\.))(?![a-z\d])|\b(\d\d?)\.(?=[a-z])",
        r" \1\2TH ",
    ),
    # "sec. 16TH-17TH" -> "16TH - 17TH CENTURY"
    (rf"\b{_build_pattern('before_century')}\b\.? *(\d\d?TH)(?: *([-/]) *(\d\d?TH))?", r" \1 \2 \3 CENTURY "),
    # "17TH cent.", "17TH c." or "17TH s." -> "17TH CENTURY". Before a number, "c." means circa instead.
    (rf"\b{_build_pattern('CENTURY')}\b\.?|(?<=TH)[ -]+[cs]\b\.?(?! ?\d)", " CENTURY "),
    # "17c" -> "17 CENTURY" -> "17TH CENTURY"
    (r"^(1\d|20)c\b\.?", r"\1 CENTURY "),
    (r"\b(\d\d)(?=[ ]+CENTURY)", r"\1TH"),
    # "ca.1650", "c1650" or "~1650" -> "CIRCA 1650"
    (rf"(?<![^\W\d]){_build_pattern('CIRCA')}(?![^\W\d])\.?|[~±]", " CIRCA "),
    # Fractions after an ordinal or LAST: "2TH half" or "2TH 1/2" -> "2TH HALF". The word "third" has become "3TH",
    # which is a fraction in "1TH 3TH" but not in "2TH 3TH CENTURY".
    _build_keyword_rule("LAST"),
    (rf"(TH|LAST) +(?:{_build_pattern('HALF')}|1/2)", r"\1 HALF "),
    (rf"(TH|LAST) +(?:{_build_pattern('QUARTER')}|1/4)", r"\1 QUARTER "),
    (rf"(TH|LAST) +(?:{_build_pattern('THIRD')}|3TH)(?! +CENTURY)", r"\1 THIRD "),
    (rf"(TH|LAST) +{_build_pattern('DECADE')}", r"\1 DECADE "),
    _build_keyword_rule("EARLY"),
    _build_keyword_rule("MID"),
    _build_keyword_rule("LATE"),
    # "1650 to 1660" or "1650/1660" -> "1650-1660"
    (rf"\b{_build_pattern('to')}\b|[/&]", "-"),
]
_COMPILED_RULES = [(re.compile(pattern), replacement) for pattern, replacement in _REWRITE_RULES]
# An ordinal word with an optional inflection, such as "seventeenth" or "zweiten".
_ORDINAL_WORD = re.compile(rf"\b({'|'.join(sorted(_ORDINALS_BY_WORD, key=len, reverse=True))})[snrm]?\b")
# A Roman numeral with an optional ordinal suffix, such as "xviie", but not the "v" of "v. chr."
_ROMAN_NUMERAL = re.compile(r"\b([xvi]+)(?:e|eme|th|o)?\b(?!\.? ?chr)")
# Any word for "century", including the abbreviations "s." and "w."
_CENTURY_WORD = re.compile(rf"\b{_build_pattern('CENTURY', 'before_century')}\b|\b[sw]\.")
# The Nordic form of a century or a decade, such as "1600-talet" or "1630-talet".
_HUNDREDS = re.compile(rf"\b(\d{{3}}0){_build_pattern('hundreds')}")


def normalize_date_text(text: str) -> str:
    """Return `text` with years as digits and known words as keywords, such as 17TH CENTURY, 1630S, CIRCA, LATE, BC.

    Unknown words remain, in lower case.
    """
    # The Italian "prima del" means "before", whereas "prima" alone is the ordinal "first".
    text = re.sub(r"\bprima (?=d)", "ante ", fold_text(text))
    text = _ORDINAL_WORD.sub(lambda match: _ORDINALS_BY_WORD[match[1]], text)
    text = _HUNDREDS.sub(_rewrite_hundreds, text)
    if _CENTURY_WORD.search(text):
        text = _ROMAN_NUMERAL.sub(_rewrite_roman_numeral, text)
    for pattern, replacement in _COMPILED_RULES:
        text = pattern.sub(replacement, text)
    return " ".join(text.split())


def _rewrite_hundreds(match: re.Match[str]) -> str:
    """Return "17TH CENTURY" for "1600-talet", and "1630S" for "1630-talet"."""
    year = int(match[1])
    return f" {year}S " if year % 100 else f" {year // 100 + 1}TH CENTURY "


def _rewrite_roman_numeral(match: re.Match[str]) -> str:
    """Return "17th" for "xvii". A numeral that cannot be a century is returned unchanged."""
    century = _CENTURIES_BY_NUMERAL.get(match[1])
    return f"{century}th" if century else match[0]
