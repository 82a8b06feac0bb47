name: clperf
description: Fail a change that makes OpenCL code slower, and say which line of which kernel did it.

inputs:
  tests:
    description: What to gate. One of pytest, ctest and run, which takes programs.
    default: pytest
  arguments:
    description: More arguments, split into words as a shell would. Nothing in them is expanded or run.
    default: ""
  setup:
    description: A shell command that builds the project. It is run on both sides.
    default: ""
  target:
    description: The GPU that the code is for. If empty, the project's own settings decide.
    default: nvidia
  device:
    description: The device that runs the code. If empty, the project's own settings decide.
    default: cpu
  base:
    description: The revision to compare with. By default, the commit that the change is based on.
    default: ""
  working-directory:
    description: The project's folder in the checkout.
    default: .
  install:
    description: Whether to install PoCL and a C compiler, with apt.
    default: "true"
  comment:
    description: Whether to keep one comment on the pull request up to date.
    default: "true"
  name:
    description: Tells this gate's comment from another's, as in a matrix. By default, the job's id.
    default: ""
  token:
    description: The token for the comment. The tests are not given it.
    default: ${{ github.token }}

outputs:
  status:
    description: The gate's exit status. It is 0 if the gate passed.
    value: ${{ steps.gate.outputs.status }}
  summary:
    description: The path of the summary, in Markdown.
    value: ${{ steps.gate.outputs.summary }}
  run:
    description: The path of the run, as JSON.
    value: ${{ steps.gate.outputs.run }}

runs:
  using: composite
  steps:
    - name: Install the runtime, the simulator and clperf
      id: install
      shell: bash
      env:
        CLPERF_TESTS: ${{ inputs.tests }}
        CLPERF_TARGET: ${{ inputs.target }}
        CLPERF_INSTALL: ${{ inputs.install }}
        CLPERF_COMMENT: ${{ inputs.comment }}
      run: bash "$GITHUB_ACTION_PATH/action/install.sh"

    - name: Compare with the base commit
      id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        CLPERF_PYTHON: ${{ steps.install.outputs.python }}
        CLPERF_TESTS: ${{ inputs.tests }}
        CLPERF_ARGUMENTS: ${{ inputs.arguments }}
        CLPERF_SETUP: ${{ inputs.setup }}
        CLPERF_TARGET: ${{ inputs.target }}
        CLPERF_DEVICE: ${{ inputs.device }}
        CLPERF_BASE: ${{ inputs.base }}
      run: exec "$CLPERF_PYTHON" "$GITHUB_ACTION_PATH/action/gate.py"

    - name: Update the pull request's comment
      if: inputs.comment == 'true'
      shell: bash
      env:
        CLPERF_PYTHON: ${{ steps.install.outputs.python }}
        CLPERF_SUMMARY: ${{ steps.gate.outputs.summary }}
        CLPERF_NAME: ${{ inputs.name }}
        GH_TOKEN: ${{ inputs.token }}
      run: exec "$CLPERF_PYTHON" "$GITHUB_ACTION_PATH/action/comment.py"

    - name: Give the verdict
      shell: bash
      env:
        CLPERF_STATUS: ${{ steps.gate.outputs.status }}
      run: exit "${CLPERF_STATUS:-1}"
