"""Private. The `pytest` check: the base's tests and the change's own, against its source.

A `Paper` is a tree with the settings to run pytest by. A `Sitting` takes up to three:

    base  the base's tests on the base's source, to tell old failures from new
    exam  the base's tests, fixtures and settings on the changed source
    own   the change as it is

Each is `Taken` by one process for each root, and yields a `Run`. `comparison` sorts the tests by
those runs, and `check` turns that into findings. Start there.
"""
