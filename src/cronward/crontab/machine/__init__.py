"""What this machine holds: its crontabs, users, files and zone, and the variables that its cron gives a job."""
