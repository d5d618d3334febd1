"""Tasks: the pieces of work that a dispatcher, such as `artisan schedule:run`, starts on their own schedules."""
