"""What `check` finds: the rules, and one module for each part of a crontab that they look at."""
