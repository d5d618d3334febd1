# A PHP image that runs a crontab, with no cron daemon and no root. Copy this into your application, beside its
# crontab, and put the .deb from scripts/package in dist/.
FROM php:8.4-cli
RUN --mount=type=bind,source=dist,target=/dist dpkg --install /dist/cronward_*.deb
RUN install -d -o www-data -g www-data -m 700 /var/lib/cronward-33
VOLUME /var/lib/cronward-33
COPY crontab /etc/crontab.app
USER www-data
STOPSIGNAL SIGTERM
HEALTHCHECK CMD ["cronward", "cron", "--health"]
CMD ["cronward", "cron", "/etc/crontab.app"]
