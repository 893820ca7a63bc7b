"""What the ISA table says badly: small named functions, one file per family."""
