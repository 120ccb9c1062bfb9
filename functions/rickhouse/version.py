"""The package version, which the build backend also reads."""

VERSION = "0.3.0.dev0"
