"""Completion and the man page, both made from the commands' parsers."""
