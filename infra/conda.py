"""Installs conda-forge packages: `python -m infra.conda PREFIX CACHE_DIRECTORY SPEC...`.

create-venv.sh runs this module on the system's Python with only py-rattler installed, so it must not
import other packages or use syntax newer than Python 3.10.
"""

import asyncio
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve


def install_packages(specs: list[str], prefix: Path, cache_directory: Path) -> None:
    async def resolve_and_install() -> None:
        records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
        await install(records, prefix, cache_dir=cache_directory, show_progress=False)

    asyncio.run(resolve_and_install())


if __name__ == "__main__":
    install_packages(sys.argv[3:], prefix=Path(sys.argv[1]), cache_directory=Path(sys.argv[2]))
