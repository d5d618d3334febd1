"""What a job tells people and monitors: alerts, their delivery, and pings."""
