"""Metrics, progress output, messages, plots and HTML pages."""
