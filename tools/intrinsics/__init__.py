"""Writes the tables of NVVM intrinsics by asking the installed LLVM what each one compiles to."""
