"""Single operators, as each library calls them."""
