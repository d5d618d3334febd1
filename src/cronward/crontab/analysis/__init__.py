"""What a line does: the programs that it starts, their traits, and its `cronward run` calls."""
