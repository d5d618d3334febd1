"""What leaves the machine: alerts and pings."""
