"""When two spellings are one name. Case is ignored, except in short codes, where mS and MS are two sediments."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from segeval_dist.values import Value, folded, trimmed

_LONGEST_CODE = 4


class Spellings[Meaning]:
    """Looks up what a name means. An exact match comes before one that ignores case."""

    def __init__(self, entries: Iterable[tuple[Value, Meaning]]) -> None:
        self._exact: dict[Value, set[Meaning]] = defaultdict(set)
        self._any_case: dict[Value, set[Meaning]] = defaultdict(set)
        for name, meaning in entries:
            self._exact[trimmed(name)].add(meaning)
            self._any_case[folded(name)].add(meaning)

    def has_exactly(self, name: Value) -> bool:
        return trimmed(name) in self._exact

    def meanings(self, name: Value) -> set[Meaning]:
        """More than one where the name is ambiguous."""
        return self._exact.get(trimmed(name)) or self._any_case.get(folded(name), set())


def are_different_codes(first: Value, second: Value) -> bool:
    """Whether two spellings that differ only by case are two codes, like mS and MS, and not one word typed two ways."""
    if not (isinstance(first, str) and isinstance(second, str)) or trimmed(first) == trimmed(second):
        return False
    letters = sum(map(str.isalpha, first))
    has_inner_capital = any(re.search("[a-z][^A-Za-z ]?[A-Z]", text) for text in (first, second))
    return folded(first) == folded(second) and (letters == 2 or (has_inner_capital and letters <= _LONGEST_CODE))


def by_folded(values: Iterable[Value]) -> Mapping[Value, list[Value]]:
    """The distinct spellings of each name, in the order given."""
    groups: dict[Value, list[Value]] = defaultdict(list)
    for value in dict.fromkeys(map(trimmed, values)):
        groups[folded(value)].append(value)
    return groups


def distinct_names(values: Iterable[Value]) -> list[Value]:
    """The first spelling of each word, and every spelling of a code."""
    names = []
    for spellings in by_folded(values).values():
        are_codes = any(are_different_codes(first, second) for first in spellings for second in spellings)
        names += spellings if are_codes else spellings[:1]
    return names
