"""A `repr` for dataclasses that do not generate their own, which would cost start-up time."""

from dataclasses import fields


class Shown:
    """Base of a dataclass made with `repr=False`."""

    __slots__ = ()

    def __repr__(self) -> str:
        shown = (each.name for each in fields(self) if each.repr)  # type: ignore[arg-type]
        return f"{type(self).__name__}({', '.join(f'{n}={getattr(self, n)!r}' for n in shown)})"
