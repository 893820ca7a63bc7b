"""Evidence that a trip through LLVM keeps a program's meaning."""
