"""Entity resolution for artists: group the spellings of one person. An ambiguous spelling is never merged."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from rapidfuzz.distance import Indel

from sfumato.catalogue.artists import Artist
from sfumato.catalogue.artists.patterns import HONORIFICS, NAME_PARTICLES
from sfumato.catalogue.table import fold_text

# Sources differ by several years on a birth, but hardly on a death.
YEAR_TOLERANCE = 10
DEATH_YEAR_TOLERANCE = 3

# A generational suffix in the canonical form that `parse_maker_entry` writes.
_GENERATION_SUFFIX = re.compile(r" (the Elder|the Younger|Sr\.|Jr\.|I|II|III|IV)$")
_GENERATION_NUMBERS = {"the Elder": 1, "Sr.": 1, "I": 1, "the Younger": 2, "Jr.": 2, "II": 2, "III": 3, "IV": 4}
# Two names are compared only if a word of the first starts with this many letters of the second's last word.
_BLOCKING_PREFIX_LENGTH = 4
# Thresholds of normalized Indel similarity between two words. Matching life dates allow a lower one.
_MIN_SIMILARITY_WITH_DATES = 0.7
_MIN_WORD_SIMILARITY = 0.8
_MIN_SURNAME_SIMILARITY = 0.88

Words = tuple[str, ...]


@dataclass
class _Person:
    """The spellings that have the same normalized name and compatible life dates.

    Attributes:
        words: The normalized words of the name.
        generation: 1 for "the Elder", 2 for "the Younger" and so on, or 0 if the name has no such suffix.
        born: The year of birth of the first spelling.
        died: The year of death of the first spelling.
        spellings: The number of uses of each spelling.
    """

    words: Words
    generation: int
    born: int | None
    died: int | None
    spellings: Counter[Artist] = field(default_factory=Counter)

    @property
    def has_dates(self) -> bool:
        """Whether the year of birth or of death is known."""
        return bool(self.born or self.died)


def resolve_canonical_names(artists: Iterable[Artist] | Counter[Artist]) -> dict[Artist, str]:
    """Return the display name of each artist that has a name.

    It is the most frequent spelling of that person, preferring one with a generational suffix. If different people
    have the same display name, their life dates are appended.
    """
    use_counts = Counter({artist: count for artist, count in Counter(artists).items() if artist.name})
    clusters = _cluster_similar_names(_group_equal_names(use_counts))
    display_names = [_choose_display_name(cluster) for cluster in clusters]
    cluster_counts = Counter(display_names)
    canonical_names: dict[Artist, str] = {}
    for cluster, name in zip(clusters, display_names, strict=True):
        first = cluster[0]
        if cluster_counts[name] > 1 and first.has_dates:
            name += f" ({first.born or ''}\u2013{first.died or ''})"
        canonical_names |= {artist: name for person in cluster for artist in person.spellings}
    return canonical_names


def _group_equal_names(use_counts: Counter[Artist]) -> list[_Person]:
    """Group the spellings that differ only in accents, case, honorifics and particles, and have compatible dates.

    The result is sorted with dated and fuller names first.
    """

    def get_artist_order(artist: Artist) -> tuple[bool, bool, int, str]:
        return not artist.died, not artist.born, -use_counts[artist], str(artist)

    def get_person_order(person: _Person) -> tuple[bool, int, int, int, Words]:
        return not person.has_dates, -len(person.words), -person.generation, -len("".join(person.words)), person.words

    people_by_name: dict[tuple[Words, int], list[_Person]] = defaultdict(list)
    for artist in sorted(use_counts, key=get_artist_order):
        words, generation = _tokenize_name(str(artist.name))
        person = _Person(words, generation, artist.born, artist.died)
        namesakes = people_by_name[words, generation]
        candidates = [namesake for namesake in namesakes if not _has_conflict(person, namesake)]
        if len(candidates) > 1:
            candidates = [candidate for candidate in candidates if candidate.has_dates == person.has_dates]
        if candidates:
            person = candidates[0]
        else:
            namesakes.append(person)
        person.spellings[artist] = use_counts[artist]
    return sorted((person for namesakes in people_by_name.values() for person in namesakes), key=get_person_order)


def _cluster_similar_names(people: list[_Person]) -> list[list[_Person]]:
    """Cluster `people` greedily, in order. A person joins an earlier cluster only if exactly one is compatible."""
    indices_by_prefix: dict[str, list[int]] = defaultdict(list)
    for index, person in enumerate(people):
        for prefix in {word[:_BLOCKING_PREFIX_LENGTH] for word in person.words if len(word) > 1}:
            indices_by_prefix[prefix].append(index)

    # The id of a cluster is the index of its first member.
    clusters: dict[int, list[_Person]] = {}
    cluster_ids: list[int] = []
    for index, person in enumerate(people):
        block = indices_by_prefix[person.words[-1][:_BLOCKING_PREFIX_LENGTH]]
        matching_ids = {
            cluster_ids[other] for other in block if other < index and _is_same_person(person, people[other])
        }
        compatible_ids = [
            cluster_id
            for cluster_id in matching_ids
            if not any(_has_conflict(person, member) for member in clusters[cluster_id])
        ]
        cluster_id = compatible_ids[0] if len(compatible_ids) == 1 else index
        cluster_ids.append(cluster_id)
        clusters.setdefault(cluster_id, []).append(person)
    return list(clusters.values())


def _choose_display_name(cluster: list[_Person]) -> str:
    """Return the best spelling: one with a generational suffix, then the most frequent, then the longest."""
    use_counts: Counter[str] = Counter()
    for person in cluster:
        for artist, count in person.spellings.items():
            use_counts[str(artist.name)] += count
    return max(use_counts, key=lambda name: (bool(_GENERATION_SUFFIX.search(name)), use_counts[name], len(name), name))


def _tokenize_name(name: str) -> tuple[Words, int]:
    """Return the normalized words of `name`, of which there is at least one, and its generation number or 0."""
    generation_match = _GENERATION_SUFFIX.search(name)
    folded_name = fold_text(_GENERATION_SUFFIX.sub("", name)).replace("ij", "y")
    # Join a French article to the next word, so that "Le Brun" equals "Lebrun".
    words = re.findall(r"\w+", re.sub(r"\b(le|la) ", r"\1", folded_name))
    if not generation_match and words and words[-1] in ("ii", "iii"):  # As in "utagawa-kunisada-ii".
        return _tokenize_name(f"{' '.join(words[:-1])} {words[-1].upper()}")
    significant_words = [
        word for word in words if word not in HONORIFICS and (word not in NAME_PARTICLES or word == words[0])
    ]
    # A Dutch patronymic may be abbreviated: "Harmenszoon" equals "Harmensz".
    normalized_words = tuple(re.sub(r"szoon$", "sz", word) for word in significant_words or words or [name])
    generation = _GENERATION_NUMBERS[generation_match[1]] if generation_match else 0
    return normalized_words, generation


def _has_conflict(first: _Person, second: _Person) -> bool:
    """Return whether the generations or the life dates show that these are different people."""
    if first.generation and second.generation and first.generation != second.generation:
        return True
    if first.died and first.died == second.died:
        return False
    year_pairs = ((first.born, second.born), (first.died, second.died))
    return any(year and other_year and abs(year - other_year) > YEAR_TOLERANCE for year, other_year in year_pairs)


def _is_same_person(first: _Person, second: _Person) -> bool:
    """Return whether the shorter of the two names is a variant or an abbreviation of the longer."""
    shorter, longer = sorted((first.words, second.words), key=lambda words: (len(words), len("".join(words))))
    if [word for word in shorter if word.isdigit()] != [word for word in longer if word.isdigit()]:
        return False  # Masters who are named after different years.

    if first.born and second.born and first.died and second.died:
        death_difference = abs(first.died - second.died)
        if death_difference <= DEATH_YEAR_TOLERANCE:
            # An additional surname, as in Pieter Claesz and Pieter Claesz Soutman, requires closer years of death.
            surnames_agree = (
                death_difference < DEATH_YEAR_TOLERANCE
                or len(shorter) == 1
                or _is_similar_word(shorter[-1], longer[-1], _MIN_SIMILARITY_WITH_DATES)
            )
            return (
                surnames_agree
                and _is_fuzzy_subsequence(shorter, longer, _MIN_SIMILARITY_WITH_DATES)
                and not _has_conflict(first, second)
            )

    if first.generation != second.generation:
        return False
    if len(shorter) == 1:
        # A single name needs a particle after it: "Rembrandt" is Rembrandt van Rijn, but "Raphael" is not Raphael
        # Kirchner.
        spellings = [fold_text(str(artist.name)).split() for person in (first, second) for artist in person.spellings]
        return any(words[0] == shorter[0] and NAME_PARTICLES.intersection(words[1:]) for words in spellings)
    return (
        _is_similar_with_same_ending(shorter[0], longer[0], _MIN_WORD_SIMILARITY)
        and _is_similar_with_same_ending(shorter[-1], longer[-1], _MIN_SURNAME_SIMILARITY)
        and _is_fuzzy_subsequence(shorter, longer, _MIN_WORD_SIMILARITY)
    )


def _is_fuzzy_subsequence(shorter: Words, longer: Words, min_similarity: float) -> bool:
    """Return whether each word of `shorter` is similar to a word of `longer`, in the same order."""
    remaining_words = iter(longer)
    return all(any(_is_similar_word(word, other, min_similarity) for other in remaining_words) for word in shorter)


def _is_similar_with_same_ending(word: str, other: str, min_similarity: float) -> bool:
    """Return whether the words are similar and end in the same letter: Louis is not Louise, nor Martin Martini."""
    return _is_similar_word(word, other, min_similarity) and (len(word) == 1 or word[-1] == other[-1])


def _is_similar_word(word: str, other: str, min_similarity: float) -> bool:
    """Return whether `word`, from the shorter name, is the initial of `other` or is similar enough to it."""
    return word == other[0] or Indel.normalized_similarity(word, other) >= min_similarity
