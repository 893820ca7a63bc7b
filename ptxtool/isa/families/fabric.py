"""The sizes of a fabric transfer's vectors, which are those of a tensor copy's."""

from ptxtool.isa.families.bulk import stride_count

__all__ = ["stride_count"]
