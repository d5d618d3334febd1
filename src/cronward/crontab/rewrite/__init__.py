"""How `adopt` and `install` change a crontab."""
