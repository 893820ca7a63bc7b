"""Compares `check` with ptxas on lines generated from the ISA table."""
