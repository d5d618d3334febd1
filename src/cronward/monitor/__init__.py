"""The monitor: a server that keeps one check per job, receives its pings, and alerts when they stop."""
