- id: cronward-check
  name: cronward check (user crontabs)
  description: Finds faults in crontabs that have no user column.
  entry: cronward check --static
  language: python
  files: (^|/)crontab$|\.(cron|crontab)$
  exclude: (^|/)(cron\.d/|etc/crontab$)
  types: [text]

- id: cronward-check-system
  name: cronward check (system crontabs)
  description: Finds faults in crontabs that have a user column.
  entry: cronward check --static --system
  language: python
  files: (^|/)(cron\.d/[^/.][^/]*|etc/crontab)$
  types: [text]
