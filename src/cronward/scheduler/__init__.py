"""`cronward cron`: a scheduler in the foreground, for a container that has no cron."""
