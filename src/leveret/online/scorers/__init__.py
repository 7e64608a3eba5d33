"""Scorers map a row of features to K scores, and learn from K targets."""
