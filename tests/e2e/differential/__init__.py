"""Seeded comparison of rdcp with the installed rsync."""
