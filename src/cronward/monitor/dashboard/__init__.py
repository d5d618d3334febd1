"""The monitor's pages: rendered on the server, behind a login, and complete without JavaScript."""
