# The stacks that need no hardware. publish.yml takes the results from here (docs/ci.md).
name: nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  run:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        stacks: [cpu, nogpu, newest]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python ci/bootstrap.py setup
      - if: matrix.stacks == 'newest'
        run: .venv/bin/python -m pip install --upgrade triton jax
      - name: Run the reproducers
        timeout-minutes: 100 # before the job's own limit, so that what has finished is handed in
        env:
          MATRIX: ${{ matrix.stacks == 'newest' && 'ci/matrix.yaml' || 'matrix.yaml' }}
          STACKS: ${{ matrix.stacks }}
        run: ci/nightly.sh run --matrix "$MATRIX" --device="$STACKS"
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: results-${{ matrix.stacks }}-${{ github.run_attempt }}
          path: nightly/results
