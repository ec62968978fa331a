name: Push a model to Modelyard
description: Validates and uploads model files, and writes what changed to the job summary.

inputs:
  url:
    description: The registry.
    required: true
  model:
    description: Such as team/model.
    required: true
  paths:
    description: Files and folders, one on each line.
    required: true
  token:
    description: "A registry token. Without one, the job logs in by OIDC and needs `id-token: write`."
  label:
    description: A permanent name for the version.
  alias:
    description: An alias to move to the version, if it passes the gates.
  tags:
    description: KEY=VALUE, one on each line.
  metrics:
    description: KEY=VALUE, one on each line.
  include:
    description: Patterns of hidden files, or of links out of a folder, to push too. One on each line.
  exclude:
    description: Patterns of files to leave out, one on each line.
  against:
    description: The ref that the summary compares with.
    default: prod

outputs:
  number:
    description: The version's number.
    value: ${{ steps.push.outputs.number }}

runs:
  using: composite
  steps:
    - name: Install the client
      shell: bash
      run: |
        python3 -m venv "$RUNNER_TEMP/modelyard"
        "$RUNNER_TEMP/modelyard/bin/pip" install --quiet "$GITHUB_ACTION_PATH/../../packaging/client"
    - name: Push
      id: push
      shell: bash
      # Inputs arrive as variables, so that none can become a command.
      env:
        MODELYARD_URL: ${{ inputs.url }}
        MODELYARD_TOKEN: ${{ inputs.token }}
        MODEL: ${{ inputs.model }}
        PATHS: ${{ inputs.paths }}
        LABEL: ${{ inputs.label }}
        ALIAS: ${{ inputs.alias }}
        TAGS: ${{ inputs.tags }}
        METRICS: ${{ inputs.metrics }}
        INCLUDE: ${{ inputs.include }}
        EXCLUDE: ${{ inputs.exclude }}
        AGAINST: ${{ inputs.against }}
      run: |
        arguments=(--json "--summary=$GITHUB_STEP_SUMMARY" "--against=$AGAINST")
        add() { while read -r line; do [ -z "$line" ] || arguments+=("$1$line"); done <<<"$2"; }
        add --label= "$LABEL"
        add --alias= "$ALIAS"
        add --tag= "$TAGS"
        add --metric= "$METRICS"
        add --include= "$INCLUDE"
        add --exclude= "$EXCLUDE"
        arguments+=(-- "$MODEL")
        add "" "$PATHS"
        "$RUNNER_TEMP/modelyard/bin/modelyard" push "${arguments[@]}" |
          python3 -c 'import json, sys; print("number=%s" % json.load(sys.stdin).get("number", ""))' \
          >>"$GITHUB_OUTPUT"
