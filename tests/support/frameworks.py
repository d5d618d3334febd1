"""Two small applications in apps/, a shop on Debian's Laravel and a blog on Debian's WordPress."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.support.php_libraries import php_library
from tests.support.system import need

_APPS = Path(__file__).parent / "apps"
_ROOT = Path(__file__).parents[2]


class _Application:
    def __init__(self, source, folder):
        self.folder = Path(shutil.copytree(_APPS / source, folder))
        (self.folder / "switches").mkdir()

    def switch(self, work, mode):
        """Make a command, closure or hook behave in one of the ways that the application lists. "" mends it."""
        (self.folder / "switch").write_text(mode)
        (self.folder / "switch").rename(self.folder / "switches" / work)

    def worked(self):
        """The names of the pieces of work that have begun, in order."""
        path = self.folder / "worked"
        return path.read_text().split() if path.exists() else []


class Shop(_Application):
    def __init__(self, folder, schedule=""):
        super().__init__("laravel", folder)
        self.php, autoload = php_library("Illuminate")
        for name in ("vendor", "bootstrap/cache", "storage/cache", "storage/framework", "storage/logs"):
            (self.folder / name).mkdir(parents=True)
        (self.folder / "vendor/autoload.php").write_text(f"<?php require '{autoload}';\n")
        self.set_schedule(schedule)

    def set_schedule(self, code):
        """PHP that uses `$schedule`. In it, `$work('name')` is a closure that obeys the switch of that name."""
        work = "$work = fn ($name) => fn () => App\\Kernel::work($name) === 0;"
        (self.folder / "schedule.php").write_text(f"<?php\n{work}\n{code}\n")

    def pretend_version(self, version):
        source = Path("/usr/share/php/Illuminate/Foundation/Application.php").read_text()
        (self.folder / "vendor/Application.php").write_text(re.sub("VERSION = '.*'", f"VERSION = '{version}'", source))
        with open(self.folder / "vendor/autoload.php", "a") as autoload:
            autoload.write("require __DIR__ . '/Application.php';\n")

    def artisan(self, *arguments):
        subprocess.run([self.php, "artisan", *arguments], cwd=self.folder, check=True, capture_output=True)


class Blog(_Application):
    def __init__(self, folder, mariadb):
        super().__init__("wordpress", folder)
        self.php = need("php")
        need("apt-get")
        subprocess.run([_ROOT / "scripts/unpack-wordpress"], check=True)
        # WordPress finds its configuration beside the real place of its first files, so those are copied.
        for path in (_ROOT / "build/wordpress").iterdir():
            if path.is_dir():
                (self.folder / path.name).symlink_to(path)
            elif path.suffix == ".php" and path.name != "wp-config.php":
                shutil.copy(path, self.folder)
        self.database = f"blog_{os.urandom(4).hex()}"
        mariadb.admin(f"CREATE DATABASE {self.database}")
        self.connect(f"localhost:{mariadb.socket}")
        install = "require ABSPATH . 'wp-admin/includes/upgrade.php'; wp_install('Blog', 'a', 'a@blog.invalid', 0);"
        self.evaluate(install, before="define('WP_INSTALLING', true);")

    def connect(self, host):
        values = {"DB_NAME": self.database, "DB_USER": "root", "DB_PASSWORD": "", "DB_HOST": host}
        lines = "".join(f"define('{name}', '{value}');\n" for name, value in values.items())
        (self.folder / "database.php").write_text(f"<?php\n{lines}")

    def evaluate(self, code, before=""):
        command = [self.php, "-r", f"{before} require 'wp-load.php'; {code}"]
        return subprocess.run(command, cwd=self.folder, check=True, capture_output=True, text=True).stdout

    def set_events(self, *events):
        """Each is a hook, a time, and the name of a schedule or None. WordPress's own are put off for years."""
        calls = [
            f"wp_schedule_event({time}, '{every}', '{hook}');"
            if every
            else f"wp_schedule_single_event({time}, '{hook}', [{number}]);"
            for number, (hook, time, every) in enumerate(events)
        ]
        hooks = "array_merge(...array_values(_get_cron_array()))"
        own = f"array_filter({hooks}, fn ($hook) => strpos($hook, 'blog_') !== 0, ARRAY_FILTER_USE_KEY)"
        self.evaluate(f"_set_cron_array([4000000000 => {own}]); {' '.join(calls)}")


def reported(app, framework, *arguments, php_options=(), env=None):
    """Run a dispatcher with its adapter and nothing else of cronward's. Gives the result and the reports."""
    stream, loader = app.folder.parent / "stream", app.folder.parent / "loader.php"
    stream.write_text("")
    start = f"Cronward\\Tasks\\start('{framework}');"
    loader.write_text(f"<?php require '{_ROOT}/src/cronward/php/Tasks/start.php'; {start}")
    command = [app.php, "-d", f"auto_prepend_file={loader}", *php_options, *arguments]
    env = {"PATH": "/usr/bin:/bin", "CRONWARD_TASKS": str(stream)} | (env or {})
    result = subprocess.run(command, cwd=app.folder, env=env, capture_output=True, text=True, timeout=120)
    return result, Reports(stream)


class Reports:
    def __init__(self, stream):
        self._stream = stream

    def lines(self, event=None):
        lines = map(json.loads, self._stream.read_text().splitlines())
        return [line for line in lines if event in (None, line["event"])]

    def declared(self):
        [declaration] = self.lines("declare")
        return {task.pop("name"): task for task in declaration["tasks"]}

    def skips(self):
        return {line["task"]: line["reason"] for line in self.lines("skip")}

    def runs(self):
        """Each task's last run that has ended, as its start and end lines in one."""
        starts = {line["id"]: line for line in self.lines("start")}
        return {starts[end["id"]]["task"]: starts[end["id"]] | end for end in self.lines("end")}
