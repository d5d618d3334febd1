"""A crontab's text, read the way each cron daemon reads it."""
