"""`try`: runs one line now, the way cron would."""
