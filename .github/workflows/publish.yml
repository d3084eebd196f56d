# Keeps the history, publishes the site and writes the summary (docs/ci.md).
#
# A job waits 24 hours for a dead runner, and so would one that `needs` it. This workflow needs none:
# it takes whatever the recent runs have handed in, finished or not. Merging twice changes nothing.
name: publish

on:
  workflow_run:
    workflows: [nightly, vendors]
    types: [completed]
  schedule:
    - cron: "47 4 * * *"
  workflow_dispatch:

concurrency: publish

permissions:
  actions: read
  contents: write
  pages: write
  id-token: write

jobs:
  publish:
    if: github.event.workflow_run.conclusion != 'skipped'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install --quiet --constraint ci/pins.txt .
      - name: Fetch the results of recent runs
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          mkdir incoming
          for workflow in nightly.yml vendors.yml; do
            # A pull request can bring a workflow of the same name, so only these two events are trusted.
            for event in schedule workflow_dispatch; do
              for run in $(gh run list --workflow "$workflow" --event "$event" --branch "$GITHUB_REF_NAME" \
                  --created ">=$(date -d '3 days ago' +%F)" --json databaseId --jq '.[].databaseId'); do
                gh run download "$run" --pattern 'results-*' --dir "incoming/$run" || echo "run $run has no results"
              done
            done
          done
      - run: ci/nightly.sh publish incoming
      - uses: actions/upload-pages-artifact@v5
        with:
          path: nightly/site
      - id: pages
        uses: actions/deploy-pages@v5
