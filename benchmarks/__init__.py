"""Speed against the script that a competent user writes. Run `python -m benchmarks`."""
