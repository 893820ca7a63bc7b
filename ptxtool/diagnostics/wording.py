"""Small helpers for writing messages."""

from collections.abc import Iterable


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` is most likely a typo of."""
    from difflib import get_close_matches

    by_case = {choice.lower(): choice for choice in choices}
    word = word.lower()
    swapped = (
        word[:i] + word[i + 1] + word[i] + word[i + 2 :] for i in range(min(len(word) - 1, 64))
    )
    close = [each for each in swapped if each in by_case]
    close = close or get_close_matches(word, by_case, n=1, cutoff=0.65)
    return by_case[close[0]] if close else None


def listing(items: Iterable[object], joiner: str = "or", most: int = 12) -> str:
    """Items as prose, each in backticks: "`a`, `b` or `c`"."""
    words = [f"`{item}`" for item in items]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {joiner} {words[-1]}"


def plural(count: int, noun: str) -> str:
    """A count with its noun: "1 operand", "2 operands"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"
