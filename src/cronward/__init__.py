"""Make any cron job safe to leave unattended."""

__version__ = "0.1.0"
