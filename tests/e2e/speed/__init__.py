"""The instruments and -z. No test here has a target for speed: those are the benchmark's."""
