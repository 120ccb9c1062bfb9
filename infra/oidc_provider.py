"""Installs the OpenID Connect provider that the tests sign in with. `oidc_provider.mjs` configures it."""

import shutil
import subprocess
from pathlib import Path

from infra.cache import build_cached

_PACKAGE = "oidc-provider@9.18.0"
_SCRIPT = Path(__file__).with_suffix(".mjs")


def install_oidc_provider() -> Path:
    """Return the path of the provider's script in the cache, where Node.js resolves its imports."""

    def install_package(directory: Path) -> None:
        options = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run(["npm", "install", "--prefix", directory, *options, _PACKAGE], check=True)
        shutil.copy(_SCRIPT, directory)

    return build_cached("oidc-provider", [_PACKAGE, _SCRIPT], install_package) / _SCRIPT.name
