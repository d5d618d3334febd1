"""What cronward keeps: the state directory, the history and the log."""
