name: onnx-registry
description: Check exported ONNX models against their baselines, and record those that pass.

inputs:
  url:
    description: The registry's address.
    required: true
  token:
    description: A registry token. Reporting needs a read token, and recording a write token.
    required: true
  paths:
    description: Model files or folders, one on each line. By default, those in pyproject.toml.
  against:
    description: The alias to compare with. By default, the latest version.
  targets:
    description: Runtimes that must load each model, one on each line.
  accept:
    description: Gates to admit an intended change past, separated by commas.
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
        "$bin/python" -m pip install --quiet "$GITHUB_ACTION_PATH"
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
        RECORD: ${{ inputs.record }}
      run: |
        # With no address it would record into a folder on the runner, and pass.
        : "${ONNX_REGISTRY_URL:?the url input is empty}"
        command=("$PROGRAM" ci)
        [ -z "$AGAINST" ] || command+=("--against=$AGAINST")
        [ -z "$ACCEPT" ] || command+=("--accept=$ACCEPT")
        case "$RECORD" in
          true) command+=(--record) ;;
          false) command+=(--no-record) ;;
          ?*) echo "The record input must be true or false." >&2; exit 2 ;;
        esac
        while read -r line; do [ -z "$line" ] || command+=("--target=$line"); done <<< "$TARGETS"
        command+=(--)
        while read -r line; do [ -z "$line" ] || command+=("$line"); done <<< "$PATHS"
        "${command[@]}"
