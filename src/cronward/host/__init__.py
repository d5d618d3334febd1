"""Facts about this machine: its processes, users, zone and config files."""
