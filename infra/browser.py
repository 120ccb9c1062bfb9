"""`python -m infra.browser` installs Chromium for the browser tests, unless it is already installed."""

import os
import shutil
import subprocess
import sys

# Has no browser UI, so a page takes less than half the CPU time that it takes in `chromium`.
_HEADLESS_SHELL = "chromium-headless-shell"
_EXECUTABLE_NAMES = (_HEADLESS_SHELL, "chromium", "chromium-browser", "google-chrome")


def find_chromium() -> str | None:
    """Return the path of the Chromium executable, or None to use Playwright's bundled browser."""
    return os.environ.get("RICKHOUSE_TEST_CHROMIUM") or next(
        filter(None, map(shutil.which, _EXECUTABLE_NAMES)), None
    )


def install_chromium() -> None:
    """As root, install Debian's headless shell. Otherwise, install Playwright's if there is no browser."""
    if os.environ.get("RICKHOUSE_TEST_CHROMIUM") or shutil.which(_HEADLESS_SHELL):
        return
    if os.geteuid() == 0 and shutil.which("apt-get"):
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        subprocess.run(["apt-get", "install", "-qq", "--no-install-recommends", _HEADLESS_SHELL], check=True)
    elif not find_chromium():
        subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)


if __name__ == "__main__":
    install_chromium()
