"""Models for the benchmarks' tasks, on one training loop. They need the extra `models`."""
