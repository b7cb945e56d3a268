"""Runs rdcp and its peers in turn, and prints medians and ratios."""
