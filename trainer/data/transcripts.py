"""Finds the turns in a chat that is written out as one text, with speakers' names or a chat template's tokens."""

import re
from typing import NamedTuple

from trainer.data.messages import Message


class Style(NamedTuple):
    """A way to mark where each turn starts. The pattern has a group named after each role."""

    marker: re.Pattern[str]
    # Words such as "Question:" are also common within one message, so they mark turns only where a user says so.
    certain: bool = True


def style(around: str, user: str = "user|human", assistant: str = "assistant", certain: bool = True) -> Style:
    roles = f"(?:(?P<system>system)|(?P<user>{user})|(?P<assistant>{assistant}))"
    return Style(re.compile(around.replace("ROLE", roles), re.IGNORECASE | re.MULTILINE), certain)


# "User:", "**User:**", "<user>:" or "[10:02] User:", at the start of a line.
SPEAKER = r"^(?:\[[\d :/.-]+\] *)?[*<]*ROLE[*>]*:\**"
ASSISTANTS = "assistant|ai|bot|chatbot|gpt|chatgpt|model"
STYLES = (
    style(r"(?:<\|im_start\|>|<start_of_turn>)ROLE\b", assistant="assistant|model"),
    style(r"<\|start_header_id\|>ROLE<\|end_header_id\|>"),
    style(r"<\|ROLE\|>", user="user|prompter"),
    Style(re.compile(r"(?P<system>(?:\[INST\]\s*)?<<SYS>>)|(?P<user>\[INST\]|<</SYS>>)|(?P<assistant>\[/INST\])")),
    style(r"### ?ROLE:"),
    style(SPEAKER, assistant="assistant"),
    style(SPEAKER, assistant=ASSISTANTS),
    style(r"(?<!\S)ROLE:", user="(?-i:USER|User|Human)", assistant="(?-i:ASSISTANT|Assistant)"),
    style(r"### ?ROLE:", "instruction|question", "response|answer|output", certain=False),
    style(SPEAKER, "q|question|customer|instruction|prompt", "a|answer|agent|response|completion", certain=False),
)
START_TOKENS = re.compile(r"\s*(?:<s>|<bos>|<\|begin_of_text\|>)?\s*")
END_TOKENS = re.compile(r"</?s>|<eos>|<end_of_turn>|<\|(?:im_end|eot_id|end|endoftext|end_of_text)\|>")
# Most texts are told from a transcript by this one quick match.
MAY_OPEN_A_TURN = re.compile(r"\s*(?:[<\[#*]|(?:system|user|human):)", re.IGNORECASE)


def without_end_tokens(text: str) -> str:
    return END_TOKENS.sub("", text).strip()


def without_start_tokens(text: str) -> str:
    return START_TOKENS.sub("", text, count=1)


def announces_an_answer(text: str) -> bool:
    """Is much quicker than a search for every style."""
    lower = text.lower()
    return "assistant:" in lower or "response:" in lower or "answer:" in lower or "\na:" in lower


def turns_in(text: str, known_to_be_a_chat: bool = False) -> list[Message]:
    """Returns the turns of a transcript, or an empty list for any other text. The last turn may be empty."""
    if not known_to_be_a_chat and not MAY_OPEN_A_TURN.match(text):
        return []
    text = without_start_tokens(text)
    for marker, certain in STYLES:
        if not known_to_be_a_chat and not (certain and marker.match(text)):
            continue
        marks = list(marker.finditer(text))
        if {"user", "assistant"} <= {mark.lastgroup for mark in marks}:
            return split_at(marks, text)
    return []


def split_at(marks: list[re.Match[str]], text: str) -> list[Message]:
    """Text before the first mark is the system message. Consecutive turns of one speaker are joined."""
    opening = text[: marks[0].start()].strip()
    turns: list[Message] = [{"role": "system", "content": opening}] if opening else []
    for mark, end in zip(marks, [*(mark.start() for mark in marks[1:]), len(text)], strict=True):
        content = without_end_tokens(text[mark.end() : end])
        if turns and turns[-1]["role"] == mark.lastgroup:
            content = f"{turns.pop()['content']}\n\n{content}".strip()
        turns.append({"role": mark.lastgroup, "content": content})
    return turns


def opening_role(text: str) -> str | None:
    """Returns the role whose turn the text starts with, if it starts with one."""
    text = without_start_tokens(text)
    return next((mark.lastgroup for marker, _ in STYLES if (mark := marker.match(text))), None)
