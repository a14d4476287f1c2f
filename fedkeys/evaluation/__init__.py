"""Measure what a finished run's keyboard is worth."""
