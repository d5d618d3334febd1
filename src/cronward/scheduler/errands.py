"""The program of the scheduler's short-lived children. What they import and read is freed when they exit.

The errand is named in the argument. Its request comes as JSON on stdin, and its answer leaves as JSON on stdout.
"""

import json
import sys


def main() -> None:
    request = json.load(sys.stdin)
    if sys.argv[1] == "read":
        from cronward.scheduler.reading import read_roster

        print(read_roster(**request).to_json())
    else:
        from cronward.scheduler.retiring import retire_gone
        from cronward.scheduler.watching import watch_pass

        troubles = retire_gone(request.pop("lists_path"), request.pop("gone"))
        print(json.dumps(troubles + watch_pass(**request)))


if __name__ == "__main__":
    main()
