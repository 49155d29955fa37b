"""The test check. It knows no language, and reaches a test framework through `TestRunner`.

It compares up to three runs:

    head        the change's tests on the change's source
    regression  the base's tests, fixtures and settings on the change's source
    base        the base's tests on the base's source, to tell old failures from new

`runs` makes them, `baseline` caches the base's, and `reruns` tries failed tests again.
`compare` sorts the tests by their results, and `findings` words the outcome.
`same_failure` decides whether a failure is old, and `unjudged_changes` whether tests that run on
neither side matter to the change. `gates` judges a run as a whole. Start in `check`.
"""
