# In place of proofmill.yml: a model plans checks from the description and offers a fix, and the
# findings go to code scanning. A fork's run gets no key, and says what it left unchecked.
name: proofmill

on:
  pull_request:
    types: [opened, synchronize, reopened, edited, labeled, unlabeled]
  merge_group:
  push:
    branches: [main]

permissions:
  contents: read
  actions: read
  pull-requests: write
  security-events: write

concurrency:
  group: proofmill-${{ github.ref }}
  cancel-in-progress: true

jobs:
  proofmill:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      - id: proofmill
        uses: OWNER/proofmill@main
        with:
          fix: "true"
          max-usd: "3"
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      # GitHub refuses the upload in a private repository without Code Security.
      - if: ${{ !cancelled() && github.event_name == 'pull_request' && steps.proofmill.outputs.sarif != '' }}
        continue-on-error: true
        uses: github/codeql-action/upload-sarif@8aad20d150bbac5944a9f9d289da16a4b0d87c1e # v4.36.2
        with:
          sarif_file: ${{ steps.proofmill.outputs.sarif }}
          category: proofmill
