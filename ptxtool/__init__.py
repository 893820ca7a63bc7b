"""Check, lower, build and run NVIDIA PTX, with or without a GPU."""
