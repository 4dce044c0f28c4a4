name: th
description: Run a step with no network, in a measured sandbox, and sign a receipt

inputs:
  run:
    description: The script. Bash reads it inside the sandbox, with -e and pipefail
    required: true
  signing-key:
    description: An Ed25519 private key as PEM, from a secret. Without one, a new key signs this step alone
  policy:
    description: A policy file
  env:
    description: Variables for the script, one a line, as NAME, PREFIX_* or NAME=value
  ro:
    description: Paths that the script may read, one a line
  rw:
    description: Paths that the script may read and write, one a line
  hide:
    description: Paths that fail to open, one a line
  artifact:
    description: Files and folders that the script makes, one a line. The receipt holds their hashes
  timeout:
    description: A time limit, such as 30m
  memory:
    description: A memory limit, such as 4G
  working-directory:
    description: The folder of the workspace to run in. Relative paths in the other inputs start there
    default: .
  th:
    description: The absolute path of an installed th. Without one, cargo builds th from this action's source, once a job

outputs:
  receipt:
    description: The path of the signed receipt
    value: ${{ steps.run.outputs.receipt }}
  public-key:
    description: The path of the PEM file that verifies it
    value: ${{ steps.run.outputs.public-key }}

# Inputs travel in variables: an expression in `run` would be pasted into the runner's own shell.
# The shell has a full path, since an earlier job may have written to a folder on PATH.
runs:
  using: composite
  steps:
    - id: prepare
      shell: /bin/bash --noprofile --norc -e {0}
      run: exec "$GITHUB_ACTION_PATH/images/action/prepare"
      env:
        TH_INPUT_TH: ${{ inputs.th }}
    - id: run
      shell: /bin/bash --noprofile --norc -e {0}
      run: exec "$GITHUB_ACTION_PATH/images/action/run"
      working-directory: ${{ inputs.working-directory }}
      env:
        TH_INPUT_TH: ${{ steps.prepare.outputs.th }}
        TH_INPUT_RUN: ${{ inputs.run }}
        TH_INPUT_SIGNING_KEY: ${{ inputs.signing-key }}
        TH_INPUT_POLICY: ${{ inputs.policy }}
        TH_INPUT_ENV: ${{ inputs.env }}
        TH_INPUT_RO: ${{ inputs.ro }}
        TH_INPUT_RW: ${{ inputs.rw }}
        TH_INPUT_HIDE: ${{ inputs.hide }}
        TH_INPUT_ARTIFACT: ${{ inputs.artifact }}
        TH_INPUT_TIMEOUT: ${{ inputs.timeout }}
        TH_INPUT_MEMORY: ${{ inputs.memory }}
