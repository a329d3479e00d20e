"""Tells plain text from labelled data, chat logs and JSON, which must not be learnt as if they were prose."""

import re
from collections import Counter
from functools import lru_cache
from typing import Any

from trainer.data.jsonfile import STARTS_AS_JSON
from trainer.data.messages import ROLE_NAMED
from trainer.data.transcripts import opening_role, turns_in
from trainer.data.unused import VERDICTS, word_set, words_of

# A name with one of these words says where a text is from, or how long it is. Any other may name a label.
ORIGIN = word_set("""
    id ids uid uuid docid idx index unnamed key hash no number source sources dataset dump split subset url link file
    filename path page chunk license author date time timestamp created updated year lang language length len tokens
    count version meta metadata info title
""")
LABELS = VERDICTS | word_set("category categories topic target answer")
SPEAKER_COLUMNS = ("role", "speaker", "sender", "from", "author")
SPEAKERS = (*ROLE_NAMED, "prompter", "customer", "agent", "ai")
JSON, CHAT_LOG, TABLE = "JSON", "a chat log", "a table"
# Each file is judged by the start of its first rows, so that the check costs a large file nothing.
SAMPLE_ROWS, SAMPLE_CHARACTERS = 200, 8000
# An article may quote a chat or show some JSON. A file is refused if this share of its rows does.
TELLING_SHARE = 0.2
# Prose puts a space after a comma or a semicolon, except within a number.
LINE_WITH_A_LABEL = re.compile(r"\S\t+\S|__label__")
LINE_OF_CELLS = re.compile(r'[^\s][,;|](?!\d{3}\b)["\w]')
# As messengers export it: "[1/2/24, 10:00] Ann: Hello".
TIMED_MESSAGE = re.compile(r"\[?[\d/.,T -]*\d:\d\d[\d:]*\s?(?:[AP]M)?\]?[ -]+[^:]{1,30}: ")


@lru_cache(maxsize=1024)
def may_be_a_label(column: str) -> bool:
    words = words_of(column)
    return bool(column) and (ORIGIN.isdisjoint(words) or not LABELS.isdisjoint(words))


def names_a_speaker(column: str, cell: Any) -> bool:
    return column in SPEAKER_COLUMNS and str(cell).strip().lower() in SPEAKERS


def is_table(lines: list[str]) -> bool:
    return all(map(LINE_WITH_A_LABEL.search, lines)) or (len(lines) > 2 and all(map(LINE_OF_CELLS.search, lines)))


class TextSample:
    """Counts what the first rows of one file look like."""

    def __init__(self, paragraphs: bool) -> None:
        self.paragraphs = paragraphs
        self.rows = 0
        self.looks: Counter[str] = Counter()
        self.user_has_spoken = False

    def add(self, text: str) -> str | None:
        """Returns what the text looks like, unless that is prose."""
        self.rows += 1
        if look := self.look_of(text[:SAMPLE_CHARACTERS]):
            # In a text file, the user's turn was a paragraph of its own.
            self.looks[look] += 1 + (look == CHAT_LOG and self.user_has_spoken)
        self.user_has_spoken = not look and (self.user_has_spoken or opening_role(text[:100]) == "user")
        return look

    def look_of(self, text: str) -> str | None:
        lines = [line for line in text.split("\n", 20)[:20] if line.strip()] or [text]
        if STARTS_AS_JSON.match(text) or 2 * sum(bool(STARTS_AS_JSON.match(line)) for line in lines) > len(lines):
            return JSON
        if turns_in(text, known_to_be_a_chat=True) or (self.user_has_spoken and opening_role(text) == "assistant"):
            return CHAT_LOG
        if self.paragraphs and len(lines) < 2 * sum(bool(TIMED_MESSAGE.match(line)) for line in lines):
            return CHAT_LOG
        return TABLE if self.paragraphs and is_table(lines) else None

    def is_telling(self, look: str) -> bool:
        return self.looks[look] >= TELLING_SHARE * self.rows
