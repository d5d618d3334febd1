"""What a job printed: masked, shortened, matched, and searched for the reason of a failure."""
