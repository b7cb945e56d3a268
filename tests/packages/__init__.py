"""The packages, and a plain installation."""
