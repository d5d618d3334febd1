"""When trouble is worth a message, what the message says, and how a monitor is told."""
