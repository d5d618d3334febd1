"""Moving a Healthchecks project into the monitor's database."""
