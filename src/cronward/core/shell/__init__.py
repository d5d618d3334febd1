"""Shell text, for both `run` and the crontab commands. Nothing is expanded or run."""
