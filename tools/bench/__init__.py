"""The benchmarks behind docs/methods.md. Run them with `make bench`."""
