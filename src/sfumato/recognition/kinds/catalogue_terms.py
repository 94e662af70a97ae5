"""Parsing of a catalogue's object types and places into the kinds and traditions that they allow.

Where a term allows several, the kind model chooses among them.
"""

import functools
import re
from collections.abc import Mapping

from sfumato.catalogue.table import fold_text
from sfumato.recognition.kinds.prompt_classes import (
    BYZANTINE,
    CHINESE,
    FAMILY_BY_KIND,
    ISLAMIC,
    JAPANESE,
    OBJECT,
    OTHER_TRADITION,
    SOUTH_ASIAN,
    WESTERN,
)

# Only this many leading characters of a cell are searched.
MAX_CELL_LENGTH = 300

_OBJECT_KINDS = tuple(kind for kind, family in FAMILY_BY_KIND.items() if family == OBJECT)
# A term list is a comma-separated string of regular expressions that match whole words, in lower case and without
# accents. Of overlapping matches, the leftmost and then the longest wins. The keys are the allowed kinds.
_TERMS_BY_KINDS = {
    (
        "painting",
    ): r"""paintings?, oil sketch(es)?, oil on \w+, altarpieces?, icons?, frescos?, murals?, (di|tri|poly)ptychs?,
        schilderij(en)?, schildering(en)?, \w*gemalde, \w*malerei, peintures?, tableaux?, dipint[oi], pittura,
        pinturas?, maleri(er)?, malning(ar)?, maalaus, obraz, malarstwo, malba, живопись, картина, икона, 絵画, 绘画,
        繪畫, 油彩""",
    ("painting", "drawing"): r"watercolou?rs?, pastels?, gouaches?, a[qk][uv]arel+e?[ns]?, acquerello, acuarelas?",
    ("painting", "manuscript"): r"miniatures?, (hanging |hand ?)scrolls?, album lea(f|ves)",
    ("drawing",): r"""drawings?, sketch(es|books?)?, tekening(en)?, \w*zeichnung(en)?, dessins?, disegn[oi], dibujos?,
        desenhos?, te[cg]k?ning(ar|er)?, piirustus, rysunek, kresba, рисунок, 素描""",
    ("print",): r"""prints?, engravings?, etchings?, lithogra(ph|f)\w*, woodcuts?, woodblocks?, mezzotints?,
        aquatints?, screenprints?, posters?, prent(en)?, ets, \w*druck(grafik|graphik)?, radierung, kupferstich,
        holzschnitt, estampes?, gravures?, stamp[ae], incisione, grabados?, estampas?, gravuras?, grafik[ak]?,
        гравюра, 版画, 版畫""",
    ("drawing", "print", "manuscript"): r"works? on paper, graphic arts?, arts graphiques",
    ("manuscript",): r"""manuscripts?, illuminations?, calligraphy, codex, codices, handschrift(en)?, manuscrits?,
        manoscritt[oi], manuscritos?, рукопись, 书法, 書法""",
    (
        "photograph",
    ): r"""photograph(s|y|ies?)?, photos?, (photographic|gelatin silver|silver gelatin|albumen( silver)?) prints?,
        (salt(ed paper)?|platinum|chromogenic|carbon) prints?, daguerreotypes?, foto(s|grafi\w*)?, valokuva,
        фотография, 写真""",
    (
        "textile",
    ): r"""textiles?, tapestr(y|ies), carpets?, rugs?, embroider(y|ies), costumes?, garments?, robes?, lace, quilts?,
        textiel, wandtapijt, textil(ien)?, tapisseries?, tissus?, tessut[oi], arazzo, tapiz, tejidos?, tekstil, 染織""",
    (
        "ceramic",
    ): r"""ceramics?, porcelains?, pottery, earthenware, stoneware, faience, ma[ij]olica, keramie?k, porselein,
        aardewerk, porzellan, ceramiques?, porcelaine, ceramic[ah]e?, porcell?ana, керамика, 陶磁器?, 陶瓷, 瓷器""",
    ("metalwork",): r"""metalwork, silverware, coins?, medals?, jewell?e?ry, armou?r, arms, swords?, munt(en)?,
        penning, munzen?, medailles?, monnaies?, orfevrerie, monet[ae], monedas?, 金工, 青铜器""",
    ("sculpture",): r"""sculptures?, statues?, statuettes?, busts?, reliefs?, installations?, beeldhouwwerk, sculptuur,
        skulptur(en)?, plastik, scultur[ae], esculturas?, veistos, rzezba, socha, скульптура, 彫刻, 雕塑""",
    ("glass",): r"glass(ware)?, glas, verrerie, vetro, vidrio",
    ("furniture",): r"furniture, chairs?, cabinets?, meubel(s|en)?, mobel, mobilier, muebles?",
    _OBJECT_KINDS: r"""vessels?, vases?, bowls?, jars?, cups?, dish(es)?,
        bottles?, teapots?, figurines?, masks?, jades?, lacquer(ware)?, ivor(y|ies), bronzes?, clocks?, amulets?,
        decorative arts?""",
}

# The traditions that each type of region allows.
_EUROPE = (WESTERN, BYZANTINE)
_ANCIENT_EUROPE = (WESTERN, BYZANTINE, OTHER_TRADITION)
_NEW_WORLD = (WESTERN, OTHER_TRADITION)
# The keys are (country, allowed traditions). Attribution compares places by that country, which is "" for a region.
_TERMS_BY_PLACE = {
    (
        "Netherlands",
        _EUROPE,
    ): r"""netherlands, dutch, holland\w*, \w*nederland\w*, niederland\w*, pays-bas, amsterdam, haarlem,
        delft, leiden, utrecht""",
    (
        "Belgium",
        _EUROPE,
    ): r"""belgi\w+, flemish, flanders, (south(ern)? |zuidelijke )(netherlands|netherlandish|nederlanden),
        vlaams, vlaanderen, flamand, flamisch, antwerp(en)?, bruges, brussels, ghent""",
    ("France", _EUROPE): r"france, french, franc[ae]i?se?, frankr\w+, franzosisch, frans, francia, paris",
    (
        "Germany",
        _EUROPE,
    ): r"german[y]?, deutsch(land)?, duits(land)?, allemagne, allemand, nuremberg, cologne, munich, berlin",
    ("Austria", _EUROPE): r"austrian?, osterreich\w*, vienna, tyrol\w*",
    (
        "Britain",
        _EUROPE,
    ): r"""united kingdom, uk, (great )?britain, british, england, english, scotland, scottish, wales, welsh,
        engeland, angleterre, london""",
    ("Spain", _EUROPE): r"spain, spanish, espa[ng]\w+, spanien, spanje, catalan, madrid, seville",
    (
        "Italy",
        _ANCIENT_EUROPE,
    ): r"""ital(y|ian[oa]?|i[ae]n?|ienisch|iaans), venice, venetian, florence, florentine, sien(a|ese),
        rome, roman, milan(ese)?, naples, neapolitan, bologn(a|ese), lombardy?, tuscany?, umbrian?""",
    ("Greece", _ANCIENT_EUROPE): r"greece, greek, cret(e|an), cyprus",
    ("Russia", _EUROPE): r"russian?, russland, россия, moscow, novgorod",
    ("Switzerland", _EUROPE): r"switzerland, swiss, schweiz, suisse",
    ("Sweden", _EUROPE): r"sweden, swedish, sverige",
    ("Denmark", _EUROPE): r"denmark, danish, danmark",
    ("Norway", _EUROPE): r"norway, norwegian, norge",
    ("Finland", _EUROPE): r"finland, finnish, suomi",
    ("Poland", _EUROPE): r"poland, polish, polska",
    ("Czechia", _EUROPE): r"czech(ia)?, bohemian?, prague",
    ("Hungary", _EUROPE): r"hungary, hungarian",
    ("Portugal", _EUROPE): r"portugal, portuguese",
    ("Ireland", _EUROPE): r"ireland, irish",
    ("", _EUROPE): r"europe(an)?, europa, netherlandish, ukrain(e|ian), serbian?, bulgarian?, romanian?",
    ("United States", _NEW_WORLD): r"united states, usa, american?, new (york|england), boston, philadelphia",
    ("Canada", _NEW_WORLD): r"canada, canadian",
    ("Mexico", _NEW_WORLD): r"mexico, mexican",
    ("", _NEW_WORLD): r"australian?, (latin|south|central) american?, peru(vian)?, brazil(ian)?, argentin(a|e), cuban?",
    ("", ()): r"unknown, unidentified, uncertain, various, onbekend, unbekannt, inconnu, ^n/?a$, ^none$, ^\W+$",
    ("", (WESTERN,)): r"western art, ^western$",
    ("Byzantium", (BYZANTINE,)): r"b[yi]zanti\w+, constantinople, coptic, orthodox",
    (
        "China",
        (CHINESE,),
    ): r"china, chin(e|ees|ese|ois|esisch), cina, (tang|song|yuan|ming|qing|han) dynasty, 中国, 中國",
    ("Japan", (JAPANESE,)): r"japan(ese|isch|s)?, japon(ais)?, giappone, edo period, meiji, kyoto, tokyo, 日本",
    (
        "India",
        (SOUTH_ASIAN,),
    ): r"""indi(a|an|en|sch), inde, south asian?, mughal, rajput, rajasthani?, pahari, deccani?, bengali?,
        pakistani?, bangladeshi?, sri lankan?, nepal(ese|i)?, gandharan?""",
    ("Iran", (ISLAMIC, OTHER_TRADITION)): r"iran(ian)?, persian?",
    ("", (ISLAMIC,)): r"islamic, safavid, timurid, qajar, ottoman, mamluk, fatimid, abbasid, seljuq",
    ("", (ISLAMIC, BYZANTINE, OTHER_TRADITION)): r"turkey, turkish, syrian?, egypt(ian)?, iraqi?, morocc(o|an)",
    ("", (OTHER_TRADITION,)): r"""ancient \w+, etruscan, attic, roman empire, korean?, tibet(an)?, thai(land)?, khmer,
        cambodian?, vietnam(ese)?, indonesian?, java(nese)?, (?<!south )african?(?![ -]american), nigerian?, yoruba,
        ethiopian?, andean, moche, na[sz]ca, inca, mayan?, aztec, pre-?columbian, native american, american indian,
        navajo, inuit, aboriginal, maori, oceani(a|an|c)""",
}


@functools.cache
def _compile_terms(term_list: str) -> list[re.Pattern[str]]:
    """Compile each term of `term_list` to a pattern that matches only whole Latin or Cyrillic words."""
    terms = [" ".join(term.split()) for term in term_list.split(",")]
    return [re.compile(rf"(?<![a-zа-я])(?:{term})(?![a-zа-я])") for term in terms]  # noqa: RUF001


def _find_matching_keys[Key](cell: str, terms_by_key: Mapping[Key, str]) -> list[Key]:
    """Return the key of each term that occurs in `cell`, in order of occurrence.

    A match that starts inside another is ignored, so a phrase takes precedence over the words in it.
    """
    text = fold_text(cell[:MAX_CELL_LENGTH]).strip()
    matches = []
    for key, term_list in terms_by_key.items():
        for pattern in _compile_terms(term_list):
            if match := pattern.search(text):
                matches.append((match, key))
    # The sort is stable, so of identical spans the earliest key wins.
    matches.sort(key=lambda pair: (pair[0].start(), -pair[0].end()))
    keys = []
    previous_end = 0
    for match, key in matches:
        if match.start() >= previous_end:
            keys.append(key)
            previous_end = match.end()
    return keys


def parse_kinds(cell: str) -> set[str]:
    """Return the kinds that an object type allows, or an empty set if `cell` has no known term."""
    return {kind for kinds in _find_matching_keys(cell, _TERMS_BY_KINDS) for kind in kinds}


def parse_traditions(cell: str) -> set[str]:
    """Return the traditions that a place or culture allows, or an empty set if `cell` has no known term."""
    return {tradition for _, traditions in _find_matching_keys(cell, _TERMS_BY_PLACE) for tradition in traditions}


def parse_country(cell: str) -> str:
    """Return the first country that `cell` refers to: "Netherlands" for "Dutch", "Holland" and "Delft".

    The result is "" if `cell` names only a wide region, and the folded text of `cell` if it has no known term.
    """
    places = _find_matching_keys(cell, _TERMS_BY_PLACE)
    if not places:
        return fold_text(cell).strip()
    return next((country for country, _ in places if country), "")
