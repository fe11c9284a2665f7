"""What a column is, and so whether it is searched. Frames and files are judged alike."""

import re
from dataclasses import dataclass

EXACT = 2**53  # a float64 changes larger whole numbers
ANSWER_NAMES = ("class", "label", "target", "cluster")
_FEWEST_COUNTED = 20  # a shorter run of consecutive numbers may be measured
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])id$|^id_|^unnamed: 0$)|[a-z](ID|Id)$|^__(index_level_\d+|null_dask_index)__$"
)
_DATE_OR_TIME = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}([ T].*)?|\d{1,2}:\d\d.*")


@dataclass(frozen=True)
class Verdict:
    """A column's `kind`, which programs compare, and a `detail` for the user."""

    kind: str
    detail: str = ""

    @property
    def reason(self) -> str:
        """Why the column is skipped, as `Table.skipped` says it."""
        return f"{self.kind}, {self.detail}" if self.detail else self.kind


NUMBER = Verdict("number")
ID = Verdict("id")
COUNTER = Verdict(ID.kind, "as it counts the rows")
TEXT = Verdict("text")
FREE_TEXT = Verdict(TEXT.kind, "with too many different values for a category")
ONE_LEVEL = Verdict(TEXT.kind, "with one value")
DESCRIBED = Verdict("only described")
ANSWER = Verdict(TEXT.kind, "named like an answer")
CATEGORIES = Verdict("categories")
DATES = Verdict("dates or times")
EMPTY = Verdict("empty")
EXCLUDED = Verdict("excluded")
NOT_ASKED_FOR = Verdict("not asked for")


@dataclass(frozen=True)
class Contents:
    """What a column holds, where its type does not settle the verdict.

    `counting` says that every cell is one more than the last. `lookalikes` are those `words`
    that are numbers in some other notation.
    """

    numbers: int
    whole: bool
    long_integers: bool = False
    counting: bool = False
    words: int = 0
    lookalikes: int = 0
    first_word: str = ""


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def is_date(text: str) -> bool:
    return bool(_DATE_OR_TIME.fullmatch(text.strip()))


def of_text_name(name: str) -> Verdict | None:
    """Why a text column of this name is not searched, unless it is asked for."""
    return ID if is_id_name(name) else ANSWER if name.strip().lower() in ANSWER_NAMES else None


def judge(name: str, contents: Contents) -> Verdict:
    """The verdict on a column that nobody asked for by name. A number may have a few words."""
    numbers, words, lookalikes = contents.numbers, contents.words, contents.lookalikes
    if numbers and contents.whole:
        if is_id_name(name) or contents.long_integers:
            return ID
        if contents.counting and numbers >= _FEWEST_COUNTED:
            return COUNTER
    if not numbers and not words:
        return EMPTY
    if numbers + lookalikes >= words - lookalikes:
        return NUMBER
    if is_date(contents.first_word):
        return DATES
    some_numbers = f", with {numbers:,} number(s)" if numbers else ""
    return Verdict(TEXT.kind, f"such as {contents.first_word[:20]!r}{some_numbers}")
