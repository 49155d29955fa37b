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
      - uses: actions/checkout@v5
      - id: proofmill
        uses: OWNER/proofmill@main
        with:
          fix: "true"
          max-usd: "3"
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - if: ${{ !cancelled() && github.event_name == 'pull_request' && steps.proofmill.outputs.sarif != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ${{ steps.proofmill.outputs.sarif }}
          category: proofmill
