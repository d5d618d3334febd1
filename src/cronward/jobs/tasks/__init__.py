"""Turns what a dispatcher reports into runs, alerts and pings of its tasks. Each task is a `Job`."""
