"""The programs behind the engine suite, one for each system."""
