"""Column names: their normalization and lookup, and the concepts that their words denote."""

import re
import tomllib
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.resources import files

from sepfit.core.errors import InputError, format_quoted_list

type Concepts = frozenset[str]

UNKNOWN = "unknown"  # The concept of a word that is not in the lexicon.

# A word of at least this many letters also matches with each of these endings; a shorter word, only
# with "s". The last four are Cyrillic.
_MIN_STEM_LENGTH, _INFLECTIONS = 4, ("s", "es", "e", "en", "n", "u", *"\u0430\u044b\u0438\u0443")
# An alphabetic word of at least 6 letters is also found inside an unknown word, or one of 5 at its
# end, the head of a compound. Shorter words occur by chance, as "count" does in "counter".
_MIN_INFIX_LENGTH, _MIN_SUFFIX_LENGTH = 6, 5
_MAX_PHRASE_LENGTH = 3  # In words.
_MAX_HEADER_LENGTH = 80  # In characters. Longer text is not parsed, which bounds the run time.
_CJK_START = "\u2e80"  # From this code point, text has no spaces and a word may be one character.


def normalize_header(name: str) -> str:
    """Convert the column header `name` to lowercase, space-separated words.

    >>> normalize_header(" UnitPrice (€)"), normalize_header("week_end-date")
    ('unit price', 'week end date')
    """
    split_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return " ".join(re.findall(r"[^\W_]+|%", split_name.casefold()))


def match_column(name: str, columns: Iterable[str]) -> str | None:
    """Return the column equal to `name`, else its unique match after normalization, else None."""
    columns = list(dict.fromkeys(columns))
    if name in columns:
        return name
    normalized = normalize_header(name).replace(" ", "")
    matches = [
        column for column in columns if normalize_header(column).replace(" ", "") == normalized
    ]
    return matches[0] if len(matches) == 1 else None


def require_column(name: str, columns: Iterable[str], flag: str) -> str:
    """Return the column that matches `name`, or raise `InputError` that cites option `flag`."""
    columns = list(columns)
    if (column := match_column(name, columns)) is None:
        raise InputError(
            f'There is no column "{name}" for {flag}. '
            f"The columns are {format_quoted_list(columns)}."
        )
    return column


def format_option_name(role: str) -> str:
    """Return the command-line flag for `role`, such as "--regular-price"."""
    return "--" + role.replace("_", "-")


@lru_cache(maxsize=10_000)
def parse_header(name: str) -> Concepts:
    """Return the concepts of `lexicon.toml` that the words of the header `name` denote.

    An unknown word adds `UNKNOWN`, unless it is in brackets, where it usually names a unit.

    >>> sorted(parse_header("PRICEEACH")), sorted(parse_header("Nettoumsatz (in Tsd. €)"))
    (['per_unit', 'price'], ['currency', 'filler', 'net', 'revenue'])
    """
    if len(name) > _MAX_HEADER_LENGTH:
        return frozenset([UNKNOWN])
    text = re.sub("[$€£¥₹₽₩]", " usd ", unicodedata.normalize("NFKC", name))
    parts = re.split(r"\((.*?)\)|\[(.*?)\]", text)
    bracketed_text = " ".join(filter(None, [*parts[1::3], *parts[2::3]]))
    concepts = _parse_words(" ".join(parts[::3])) | (_parse_words(bracketed_text) - {UNKNOWN})
    # "Excl. VAT" qualifies an amount, and does not make it a tax.
    for preposition, basis in [("without", "net"), ("with", "gross")]:
        if {preposition, "tax"} <= concepts:
            concepts = concepts - {preposition, "tax"} | {basis}
    return concepts


def _parse_words(text: str) -> Concepts:
    """Return the concepts of `text`, matching the longest phrase at each word."""
    words, lexicon = re.findall(r"\d+|[^\d ]+", _fold_text(text)), _load_lexicon()
    concepts = set[str]()
    while words:
        length = next(
            (n for n in range(_MAX_PHRASE_LENGTH, 1, -1) if " ".join(words[:n]) in lexicon), 1
        )
        word, words = " ".join(words[:length]), words[length:]
        concepts |= lexicon.get(word) or _split_compound(word) or _find_infixes(word)
    return frozenset(concepts)


@lru_cache(maxsize=10_000)
def _split_compound(word: str) -> Concepts:
    """Return the concepts of `word` if it is a concatenation of known words, else an empty set."""
    lexicon = _load_lexicon()
    for length in range(len(word), 0 if word >= _CJK_START else 1, -1):
        if head := lexicon.get(word[:length]):
            if length == len(word):
                return head
            if tail := _split_compound(word[length:]):
                return head | tail
    return frozenset()


def _find_infixes(word: str) -> Concepts:
    """Return `UNKNOWN` and the concepts of the longest known word inside `word`, recursively."""
    lexicon = _load_lexicon()
    for length in range(len(word), 0, -1):
        for start in range(len(word) - length + 1):
            infix = word[start : start + length]
            min_length = _MIN_SUFFIX_LENGTH if word.endswith(infix) else _MIN_INFIX_LENGTH
            if infix in lexicon and (length >= min_length or infix >= _CJK_START):
                return lexicon[infix] | _find_infixes(f"{word[:start]} {word[start + length :]}")
    return frozenset([UNKNOWN])


def _fold_text(text: str) -> str:
    """Normalize `text` as a header, and remove the accents of all but short words."""
    words = [
        re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word))
        if len(word) >= _MIN_STEM_LENGTH
        else word
        for word in normalize_header(text).split()
    ]
    return unicodedata.normalize("NFC", " ".join(words))


@cache
def _load_lexicon() -> dict[str, Concepts]:
    """Map each word of `lexicon.toml`, and its inflected forms, to its concepts."""
    words = defaultdict[str, Concepts](frozenset)
    document = tomllib.loads(files("sepfit.core").joinpath("lexicon.toml").read_text("utf-8"))
    for concept, entries in document.items():
        for entry in map(_fold_text, entries.split()):
            for word in {entry, entry.replace(" ", "")}:
                words[word] |= {concept}
    inflected_words = {
        word + ending: concepts
        for word, concepts in words.items()
        for ending in (_INFLECTIONS if len(word) >= _MIN_STEM_LENGTH else "s")
    }
    return inflected_words | words
