"""One file for each suite, named after it, whose `run()` yields a `Comparison` for each case."""
