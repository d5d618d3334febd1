"""Crontabs: reading them without loss, finding their faults, and rewriting their lines."""
