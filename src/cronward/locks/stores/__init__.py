"""The servers that can hold a lease, one module each."""
