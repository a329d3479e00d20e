"""Decides whether a column, or a key of a message, can be left out without changing what the row means."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from trainer.data.cells import is_blank


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# A name that ends in one of these words describes the row, and is no part of it.
ABOUT_THE_ROW = word_set("""
    id ids uid uuid idx index key hash no number source sources dataset split subset url link license author
    date time timestamp created updated at year lang language category topic domain tags type kind task difficulty level
    score scores length len tokens count model generator version meta metadata info title note notes comment comments
""")
MEDIA = word_set("image images img photo photos picture pictures video videos audio audios")
# These say what the answer is, or whether to learn it.
VERDICTS = word_set("label labels class sentiment intent rating reward weight mask loss tag desirable")
# These hold a part of the conversation, or something that it refers to.
CONTENT = word_set("""
    text prompt question query problem instruction input inputs context passage document documents choices options
    schema completion answer answers response responses output outputs solution target targets chosen system history
    messages conversations conversation tools functions calls call reasoning thinking rationale kwargs refusal
""")
PROSE_WORDS = 4


class Kind(Enum):
    HARMLESS = auto()
    MEDIA = auto()
    MEANINGFUL = auto()
    # The name says nothing, but the value is a sentence or a "false", and could well matter.
    DOUBTFUL = auto()


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)
    elif not is_blank(value):
        yield str(value).strip()


@lru_cache(maxsize=1024)
def words_of(name: str) -> list[str]:
    return re.findall("[a-z]+", name) or [""]


def kind_of(name: str, value: Any, used: list[Any], row: Any) -> Kind:
    """`used` holds the cells that `row` was made from."""
    words, texts = words_of(name), list(texts_in(value))
    if texts and MEDIA.intersection(words):
        return Kind.MEDIA
    # With a pair of answers, these only say how the pair was picked, as in chosen_rating.
    about_a_pair = "rejected" in words or ("chosen" in words and len(words) > 1)
    if not texts or not name or words[-1] in ABOUT_THE_ROW or (about_a_pair and not isinstance(value, bool)):
        return Kind.HARMLESS
    if words[-1] in VERDICTS:
        return Kind.MEANINGFUL
    if words[-1] in CONTENT:
        kind = Kind.MEANINGFUL
    elif any(text.lower() == "false" or reads_like_prose(text) for text in texts):
        kind = Kind.DOUBTFUL
    else:
        return Kind.HARMLESS
    return Kind.HARMLESS if repeats_the_row(value, used, row) else kind


def reads_like_prose(text: str) -> bool:
    # Chinese and Japanese put no spaces between words.
    return len(text.split(maxsplit=PROSE_WORDS)) >= PROSE_WORDS or bool(re.search("[\u3040-\u9fff]{8}", text))


def contents_in(value: Any) -> list[str]:
    """Like texts_in, but without the roles of messages."""
    if isinstance(value, list):
        return [text for item in value for text in contents_in(item)]
    if isinstance(value, dict) and (key := next((key for key in ("content", "value") if key in value), None)):
        return contents_in(value[key])
    return list(texts_in(value))


def repeats_the_row(value: Any, used: list[Any], row: Any) -> bool:
    """Many datasets give a part of the row a second time, or the whole of it written into a template."""
    texts, whole = contents_in(value), "\n".join(texts_in(row))
    if all(text in whole for text in texts):
        return True
    parts, written = contents_in(used), "\n".join(texts)
    return len(parts) > 1 and all(part in written for part in parts)
