"""`setup`: the config, every crontab, `watch` and the monitor in one step, and its undoing."""
