# Copy to .github/workflows/. Replace OWNER, and pin the action to a commit.
name: proofmill

on:
  pull_request:
    # Every one of these runs the whole check: a job that is skipped would count as passed.
    types: [opened, synchronize, reopened, edited, labeled, unlabeled]
  merge_group:
  # Fills the cache that pull requests read.
  push:
    branches: [main]

permissions:
  contents: read
  actions: read # to find the commit that a label was given to, and who wrote the cache
  pull-requests: write # a fork's token stays read-only

concurrency:
  group: proofmill-${{ github.ref }}
  cancel-in-progress: true

jobs:
  proofmill:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      - uses: OWNER/proofmill@main
