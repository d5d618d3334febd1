"""The processes of one run, and what passes between them."""
