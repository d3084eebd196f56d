# All of the project's own tests, also the heavy ones, with one job for each folder (docs/architecture.md).
name: tests

on:
  schedule:
    - cron: "31 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  heavy:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        folder: [corpus, dashboard, engine, files, guest, history, logs, matrix, plugin, project, repros, rules, tools, vendors]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: /tmp/kernrepro-cache
          key: stacks-${{ matrix.folder }}-${{ hashFiles('ci/pins.txt', 'matrix.yaml') }}
      - name: Run the tests as root, which Slurm, sshd and the system's packages need
        env:
          FOLDER: tests/${{ matrix.folder }}
        run: sudo env "PATH=$PATH" KERNREPRO_CACHE=/tmp/kernrepro-cache .ci/run --heavy "$FOLDER"
