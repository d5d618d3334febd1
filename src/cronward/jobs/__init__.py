"""Looking after jobs: what `run`, the Python API and the other commands share."""
