"""A job's settings: the options, where their values come from, and what wins."""
