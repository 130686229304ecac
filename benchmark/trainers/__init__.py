"""The training step of each system in the `train` suite. These run in child processes."""
