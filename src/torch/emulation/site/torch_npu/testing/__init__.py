"""Helpers for the tests of operators."""
