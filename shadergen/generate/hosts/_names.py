"""Turns users' names into identifiers, and keeps apart those that then look alike."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from shadergen.manifest import label


def words(text: str) -> str:
    """Letters, digits and single underscores, with none at either end."""
    return "_".join(re.findall("[A-Za-z0-9]+", text)) or "unnamed"


def value_words(value: object) -> str:
    """As in variants' names, -1.5 is `m1p5`."""
    text = label(value)
    return words(text.replace("-", "m").replace(".", "p") if isinstance(value, int | float) else text)


def camel_case(text: str) -> str:
    """An underscore stays between digits, so that `q4_0` is not taken for `q40`."""
    return "".join(part[:1].upper() + part[1:] for part in re.split(r"(?<!\d)_|_(?!\d)", text))


def recased(names: Sequence[str], case: Callable[[str], str]) -> list[str]:
    """Names that differ only in case keep their own."""
    alike = Counter(map(case, set(names)))
    return [name if alike[case(name)] > 1 else case(name) for name in names]


class Scope:
    """Gives each name out once. Later claims get a number."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)

    def claim(self, name: str) -> str:
        found, number = name, 1
        while found in self._taken:
            number += 1
            found = f"{name.rstrip('_')}_{number}"
        self._taken.add(found)
        return found

    def claim_all(self, wanted: Sequence[str], originals: Sequence[str]) -> list[str]:
        """A name that is as its author wrote it goes before one that was altered into the same."""
        order = sorted(range(len(wanted)), key=lambda n: wanted[n] != originals[n])
        claimed = {n: self.claim(wanted[n]) for n in order}
        return [claimed[n] for n in range(len(wanted))]


def member_words(name: str) -> str:
    """A member keeps its name if that is an identifier. C reserves those like `__a` and `_A`."""
    if re.fullmatch(r"([A-Za-z]|_[a-z0-9])\w*", name, re.ASCII):
        return name
    return re.sub(r"^(?=\d)", "_", words(name))
