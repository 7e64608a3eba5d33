"""Expands the parsed features of an example into a row, adding n-grams, the intercept and crosses."""
