# Every key of format 1. Only `cpu` and `gone` have results.
version: 1
repros: repros
results: results
stacks:
  cpu: {vendor: cpu, python: "${KERNLIB_PYTHON:-python3}", env: {PYTHONPATH: "${KERNLIB_PATH:-}"}}
  gone: {vendor: cpu, python: /no/such/python}
  sm61: {vendor: nvidia, mode: compile, arch: 61, packages: [triton==2.3.1], tags: [nogpu]}
  lab:
    vendor: metax
    mode: device
    launcher: [ssh, lab]
    python: /opt/conda/bin/python
    setup: source /opt/maca/env.sh
    env: {MACA_PATH: /opt/maca}
    devices: [0, 1]
    slots: 4
    memory: 8G
    tags: [nightly]
