"""Keeps the keys and values of recent prompts. As in vLLM, all that it knows of an adapter is its name."""

import copy
from collections import deque
from itertools import takewhile
from operator import eq
from typing import Any

# vLLM's block on a GPU. Only whole blocks are shared.
BLOCK_TOKENS = 16
KEPT_PROMPTS = 8

# An adapter's name, and a request's cache_salt.
Key = tuple[str | None, str | None]


def shared_length(first: list[int], second: list[int]) -> int:
    return sum(1 for _ in takewhile(bool, map(eq, first, second)))


class PrefixCache:
    def __init__(self, config: Any) -> None:
        # The other kinds of layer can't be cut back to a prefix.
        self.is_on = set(getattr(config.get_text_config(), "layer_types", None) or []) <= {"full_attention"}
        self.kept: deque[tuple[Key, list[int], Any]] = deque(maxlen=KEPT_PROMPTS)

    def keep(self, key: Key, prompt: list[int], cache: Any) -> None:
        if self.is_on and len(prompt) > BLOCK_TOKENS and not any(entry[:2] == (key, prompt) for entry in self.kept):
            self.kept.append((key, prompt, copy.deepcopy(cache)))

    def find(self, key: Key, prompt: list[int]) -> tuple[int, Any]:
        """Returns how many of the prompt's tokens are cached, and their cache. The last token is always computed."""
        matches = [(shared_length(prompt[:-1], tokens), cache) for kept, tokens, cache in self.kept if kept == key]
        shared, cache = max([(0, None), *matches], key=lambda match: match[0])
        if cache is None or not (shared := shared - shared % BLOCK_TOKENS):
            return 0, None
        cache = copy.deepcopy(cache)
        if surplus := cache.get_seq_length() - shared:
            cache.crop(-surplus)
        return shared, cache
