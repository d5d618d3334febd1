"""The monitor's pages: rendered on the server, behind a login, and complete without JavaScript."""

from cronward.monitor.dashboard.app import create_dashboard

__all__ = ["create_dashboard"]
