"""Passes over the IR: validation, analysis, lint and lowering."""
