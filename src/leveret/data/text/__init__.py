"""Readers of Vowpal Wabbit's text and JSON, and of svmlight."""
