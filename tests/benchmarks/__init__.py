"""Side-by-side timings. Run ``python -m benchmarks --help`` in the tests folder."""
