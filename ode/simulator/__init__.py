"""Seeded traffic that knows what really happened, for the demo, the tests and the benchmarks."""
