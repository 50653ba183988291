"""What the tests and benchmarks share: ways to run the product, to talk to it, and to find outside tools."""
