"""The ISA as data: reads `grammar/isa`, and resolves a spelling and its operands to a form."""

from ptxtool.isa.form import Form
from ptxtool.isa.judge import Lookup
from ptxtool.isa.match import Effect, Match, Role, Shape, Slot
from ptxtool.isa.mismatch import Mismatch
from ptxtool.isa.needs import Need
from ptxtool.isa.resolver import check_values, resolve
from ptxtool.isa.special import SpecialRegister, special_register, special_registers
from ptxtool.isa.table import forms, instruction_names

__all__ = [
    "Effect",
    "Form",
    "Lookup",
    "Match",
    "Mismatch",
    "Need",
    "Role",
    "Shape",
    "Slot",
    "SpecialRegister",
    "check_values",
    "forms",
    "instruction_names",
    "resolve",
    "special_register",
    "special_registers",
]
