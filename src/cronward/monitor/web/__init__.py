"""What the monitor answers over HTTP, apart from the dashboard."""
