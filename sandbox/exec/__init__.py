"""Running commands in a sandbox, and moving files in and out, whichever back end made it."""
