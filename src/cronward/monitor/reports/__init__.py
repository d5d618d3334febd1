"""What each check did in a month: the facts, how they are read, and the forms in which they are written."""
