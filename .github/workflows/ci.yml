name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # pip clones the checkout, to test an install from a git URL
      - uses: actions/setup-python@v5
        with:
          # The last is the default `python3`; the other runs the newest JAX.
          python-version: |
            3.14
            3.11
      - run: bash .ci/run
