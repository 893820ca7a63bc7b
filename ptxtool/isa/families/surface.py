"""The sizes of a surface access's vectors, which are those of a texture's."""

from ptxtool.isa.families.texture import coordinate_count

__all__ = ["coordinate_count"]
