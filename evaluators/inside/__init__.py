"""Scripts that run inside a sandbox, on Python 3.9 or later. The host never imports them."""
