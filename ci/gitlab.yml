# The nightly pipeline for GitLab (docs/ci.md). In .gitlab-ci.yml: `include: ci/gitlab.yml`.
stages: [run, publish]

.nightly:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "web"

.run:
  extends: .nightly
  stage: run
  timeout: 3h
  artifacts:
    when: always
    expire_in: 30 days
    paths: [nightly/results]
    reports:
      junit: nightly/junit.xml

public:
  extends: .run
  image: python:3.11
  parallel:
    matrix:
      - STACKS: [cpu, nogpu]
  script:
    - python3 ci/bootstrap.py setup
    - ci/nightly.sh run --device="$STACKS"

# For shell runners that have Docker and are tagged with their vendor.
# A vendor runs if the regex in KERNREPRO_VENDORS matches it: /metax|ascend/. Its image is in KERNREPRO_IMAGE_<vendor>.
vendor:
  extends: .run
  tags: [$VENDOR]
  parallel:
    matrix:
      - VENDOR: [nvidia, amd, intel, metax, ascend, spacemit, mthreads, cambricon, iluvatar, hygon,
                 tsingmicro, kunlunxin, sunrise, enflame, thead]
  rules:
    - if: $CI_PIPELINE_SOURCE != "schedule" && $CI_PIPELINE_SOURCE != "web"
      when: never
    - if: $KERNREPRO_VENDORS && $VENDOR =~ $KERNREPRO_VENDORS
  script:
    - python3 -m venv .venv
    - .venv/bin/pip install --quiet --constraint ci/pins.txt .
    - KERNREPRO_IMAGE=$(printenv "KERNREPRO_IMAGE_$VENDOR" || true) ci/nightly.sh run --matrix ci/matrix.yaml --device="$VENDOR"

# Every job's nightly/results is unpacked into one folder, whatever became of the other jobs.
pages:
  stage: publish
  image: python:3.11
  resource_group: kernrepro-history
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "web"
      when: always
  script:
    - python3 -m venv .venv
    - .venv/bin/pip install --quiet --constraint ci/pins.txt .
    - ci/nightly.sh publish
    - cat nightly/summary.md
    - mv nightly/site public
  artifacts:
    when: always
    paths: [public, nightly/summary.md]
