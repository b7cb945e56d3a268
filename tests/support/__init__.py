"""What the end-to-end tests, the lab, the benchmark and the demo have in common."""
