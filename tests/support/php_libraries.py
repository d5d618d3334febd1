from pathlib import Path

import pytest

from tests.support.system import need


def php_library(name):
    """PHP, and the autoloader of a library from Debian's packages; or a skip."""
    autoload = Path("/usr/share/php", name, "autoload.php")
    if not autoload.exists():
        pytest.skip(f"{autoload} is not installed")
    return need("php"), autoload
