"""The file lock on one machine, and the lease that many share."""
