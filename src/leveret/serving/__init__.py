"""Servers: HTTP with JSON, and the line protocol of Vowpal Wabbit."""
