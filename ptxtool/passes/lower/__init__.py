"""Lowering: a program becomes LLVM IR text. `module.lower_program` is the way in."""
