"""What pings, deadlines and operators do to a check. Nothing here touches a clock or a database."""
