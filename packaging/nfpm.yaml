# build.py fills in the braces. Sources are in its working folder.
name: cronward
version: "{version}"
version_schema: none
arch: "{architecture}"
section: admin
maintainer: The cronward project
license: MIT
description: |
  Makes any cron job safe to leave unattended
  A job never overlaps itself, and one that fails, hangs or stops firing reaches a person.
  This package brings its own Python. After installing it, run: cronward setup
contents:
  - type: dir
    dst: /opt/cronward
  - type: tree
    src: payload
    dst: /opt/cronward/package
  - type: symlink
    src: /opt/cronward/current/bin/cronward
    dst: /usr/bin/cronward
    file_info:
      mode: 0777
  - src: units/*
    dst: /usr/lib/systemd/system/
  - src: cronward.1.gz
    dst: /usr/share/man/man1/cronward.1.gz
  - src: payload/LICENSE
    dst: /usr/share/doc/cronward/copyright
  - src: payload/share/bash-completion/completions/cronward
    dst: /usr/share/bash-completion/completions/cronward
  - src: payload/share/fish/vendor_completions.d/cronward.fish
    dst: /usr/share/fish/vendor_completions.d/cronward.fish
  - src: payload/share/zsh/site-functions/_cronward
    dst: /usr/share/zsh/vendor-completions/_cronward
    packager: deb
  - src: payload/share/zsh/site-functions/_cronward
    dst: /usr/share/zsh/site-functions/_cronward
    packager: rpm
scripts:
  postinstall: hooks/after-install
  preremove: hooks/before-remove
  postremove: hooks/after-remove
deb:
  compression: "{deb_compression}"
rpm:
  compression: "{rpm_compression}"
  buildhost: localhost
overrides:
  deb:
    depends: [ca-certificates, libc6 (>= {glibc})]
    suggests: [cron | cron-daemon]
  rpm:
    depends: [ca-certificates, glibc >= {glibc}, libgcc_s.so.1()(64bit), coreutils, grep, sed]
