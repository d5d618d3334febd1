"""What a PHP command is, and what its ending means."""
