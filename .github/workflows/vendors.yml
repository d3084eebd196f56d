# Vendors' images on self-hosted runners. publish.yml takes the results from here (docs/ci.md).
#
# The repository variable KERNREPRO_RUNNERS lists them: [{"vendor": "metax", "image": "..."}].
# Never add `pull_request`: a reproducer is a program, and would run on your machines.
name: vendors

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  run:
    if: vars.KERNREPRO_RUNNERS != ''
    runs-on: [self-hosted, "${{ matrix.vendor }}"]
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(vars.KERNREPRO_RUNNERS) }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: python3 -m venv .venv && .venv/bin/pip install --quiet --constraint ci/pins.txt .
      - name: Run the reproducers
        timeout-minutes: 160 # before the job's own limit, so that what has finished is handed in
        env:
          VENDOR: ${{ matrix.vendor }}
          KERNREPRO_IMAGE: ${{ matrix.image }}
        run: ci/nightly.sh run --matrix ci/matrix.yaml --device="$VENDOR"
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: results-${{ strategy.job-index }}-${{ github.run_attempt }}
          path: nightly/results
