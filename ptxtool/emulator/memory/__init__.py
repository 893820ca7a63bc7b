"""The state spaces, and the checks on every access to them."""
