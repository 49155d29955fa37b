"""Programs that run inside a sandbox. They need Python 3.9, and only `tox_config` a library."""
