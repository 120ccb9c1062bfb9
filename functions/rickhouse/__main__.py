"""The entry point of `python -m rickhouse`."""

from rickhouse.cli.main import main

main()
