name: onnx-registry
description: Check exported ONNX models against their baselines, and record those that pass.

inputs:
  url:
    description: The registry's address.
    required: true
  token:
    description: >-
      A registry token. Reporting needs a read token, and recording a write token. A fork's pull request has none, and
      its models are checked without a baseline.
  paths:
    description: Model files or folders, one on each line. By default, those in pyproject.toml.
  against:
    description: The alias to compare with. By default, the latest version.
  targets:
    description: Runtimes that must load each model, one on each line.
  accept:
    description: Intended changes to let through, as GATE or GATE:FILE, one on each line or separated by commas.
  metrics:
    description: The models' metrics, as --metric takes them, one on each line.
  require:
    description: Conditions on metrics, such as accuracy>=baseline-0.01, one on each line.
  run:
    description: true or false. By default, the models are run in onnxruntime.
  comment:
    description: "true or false. Whether to post the report on the pull request, which needs `pull-requests: write`."
    default: "true"
  comment-key:
    description: Tells this step's comment from that of another use of the action in the same job, on the same models.
  github-token:
    description: The token to comment with.
    default: ${{ github.token }}
  record:
    description: true or false. By default, only on the main branch.
  python:
    description: The Python, 3.11 or newer, to install the registry with.
    default: python3

outputs:
  passed:
    description: true if every model passed.
    value: ${{ steps.check.outputs.passed }}
  recorded:
    description: The versions of this commit, separated by spaces.
    value: ${{ steps.check.outputs.recorded }}
  failed:
    description: The models that did not pass, separated by spaces.
    value: ${{ steps.check.outputs.failed }}

runs:
  using: composite
  steps:
    # An environment of its own, so that the exporter's packages stay as they are.
    - id: install
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/onnx-registry"
        bin="$RUNNER_TEMP/onnx-registry/bin"
        [ -d "$bin" ] || bin="$RUNNER_TEMP/onnx-registry/Scripts"
        "$bin/python" -m pip install --quiet "${GITHUB_ACTION_PATH}[run]"
        echo "program=$bin/registry" >> "$GITHUB_OUTPUT"

    # Inputs reach the script as variables, so that none can become a command.
    - id: check
      shell: bash
      env:
        PROGRAM: ${{ steps.install.outputs.program }}
        ONNX_REGISTRY_URL: ${{ inputs.url }}
        ONNX_REGISTRY_TOKEN: ${{ inputs.token }}
        PATHS: ${{ inputs.paths }}
        AGAINST: ${{ inputs.against }}
        TARGETS: ${{ inputs.targets }}
        ACCEPT: ${{ inputs.accept }}
        METRICS: ${{ inputs.metrics }}
        REQUIRE: ${{ inputs.require }}
        RECORD: ${{ inputs.record }}
        RUN: ${{ inputs.run }}
        COMMENT: ${{ inputs.comment }}
        COMMENT_TOKEN: ${{ inputs.github-token }}
        ONNX_REGISTRY_COMMENT_KEY: ${{ inputs.comment-key }} ${{ toJSON(matrix) }}
        HEAD_REPOSITORY: ${{ github.event.pull_request.head.repo.full_name }}
      run: |
        # With no address it would record into a folder on the runner, and pass. A fork may get none, and `ci` says so.
        if [ "$GITHUB_EVENT_NAME" != pull_request ] || [ "$HEAD_REPOSITORY" = "$GITHUB_REPOSITORY" ]; then
          : "${ONNX_REGISTRY_URL:?the url input is empty}"
        fi
        command=("$PROGRAM" ci)
        switch() {
          case "$2" in
            true) command+=("--$1") ;;
            false) command+=("--no-$1") ;;
            ?*) echo "The $1 input must be true or false." >&2; exit 2 ;;
          esac
        }
        each_line() {
          while read -r line; do [ -z "$line" ] || command+=("$1$line"); done <<< "$2"
        }
        [ -z "$AGAINST" ] || command+=("--against=$AGAINST")
        switch record "$RECORD"
        switch run "$RUN"
        case "$COMMENT" in
          true) command+=(--comment); export GITHUB_TOKEN="$COMMENT_TOKEN" ;;
          false | "") ;;
          *) echo "The comment input must be true or false." >&2; exit 2 ;;
        esac
        unset COMMENT_TOKEN
        each_line --accept= "$ACCEPT"
        each_line --metric= "$METRICS"
        each_line --require= "$REQUIRE"
        each_line --target= "$TARGETS"
        command+=(--)
        each_line "" "$PATHS"
        "${command[@]}"
