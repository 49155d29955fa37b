name: proofmill
description: Evaluate a pull request by the base branch's tests and settings, and say what was not checked.

# The event decides what is done:
#   pull_request, merge_group          evaluate, upload the result, and comment if the token may
#   workflow_run                       post the result that a fork's run uploaded
#   push, schedule, workflow_dispatch  fill the cache
# Inputs reach scripts only as variables, so none is ever read as shell code.
inputs:
  plan:
    description: A plan file, from the top of the checkout. If the base has it, the base's version is used.
    default: ""
  settings:
    description: A settings file. One in the checkout is read from the base.
    default: ""
  project:
    description: The project's folder in the checkout.
    default: "."
  model:
    description: The model for planning and fixing. Set ANTHROPIC_API_KEY in the step's env.
    default: ""
  max-usd:
    description: The most to spend on models.
    default: ""
  fix:
    description: If "true" and a check fails, leave fix.patch in the artifact. Nothing is pushed.
    default: "false"
  agent:
    description: For fix, a table [agents.NAME] of the base's settings.
    default: ""
  sandbox:
    description: docker or bwrap. Only Docker's images are cached.
    default: ""
  comment:
    description: Whether to post the comment.
    default: "true"
  cache:
    description: Whether to use the cache.
    default: "true"
  name:
    description: Names the artifact, the comment and the cache. Give each use in a repository its own.
    default: proofmill
  token:
    description: For the label, the comment and the list of caches.
    default: ${{ github.token }}

outputs:
  outcome:
    description: passed, failed, unresolved or error.
    value: ${{ steps.evaluate.outputs.outcome }}
  findings:
    description: The number of findings.
    value: ${{ steps.evaluate.outputs.findings }}
  base:
    description: The commit that the pull request was evaluated against.
    value: ${{ steps.evaluate.outputs.base }}
  branch:
    description: The local branch with the fix, if there is one.
    value: ${{ steps.evaluate.outputs.branch }}
  report:
    description: The path of report.html, unless there may be hidden checks.
    value: ${{ steps.evaluate.outputs.report }}
  result:
    description: The path of result.json.
    value: ${{ steps.evaluate.outputs.result }}
  sarif:
    description: The path of the SARIF file.
    value: ${{ steps.evaluate.outputs.sarif }}
  junit:
    description: The path of the JUnit XML file.
    value: ${{ steps.evaluate.outputs.junit }}
  patch:
    description: The path of fix.patch, if there is one.
    value: ${{ steps.evaluate.outputs.patch }}

runs:
  using: composite
  steps:
    - id: setup
      name: Choose what to do
      shell: bash
      run: |
        case $GITHUB_EVENT_NAME in
          pull_request | merge_group) mode=evaluate ;;
          workflow_run) mode=comment ;;
          push | schedule | workflow_dispatch) mode=warm ;;
          *)
            echo "::error::proofmill does not run on $GITHUB_EVENT_NAME. Use pull_request, and workflow_run to comment on forks."
            exit 2
            ;;
        esac
        # The cache grows with each save, so once a month it is begun afresh.
        if [ "$mode" = warm ]; then month=$(date -u +%Y%m); else month=; fi
        {
          echo "mode=$mode"
          echo "month=$month"
          echo "work=$(mktemp -d "$RUNNER_TEMP/proofmill.XXXXXX")"
        } >> "$GITHUB_OUTPUT"

    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    - id: install
      name: Install proofmill
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # Out of the checkout, where a venv.py or a pip.py of the pull request's would be imported.
        cd "$RUNNER_TEMP"
        if [ ! -x proofmill-venv/bin/proofmill ]; then
          "$PYTHON" -I -m venv proofmill-venv
          proofmill-venv/bin/python -I -m pip install --quiet --disable-pip-version-check \
            --no-compile --constraint "$GITHUB_ACTION_PATH/requirements.lock" "$GITHUB_ACTION_PATH"
        fi

    - id: vet-cache
      name: See whose cache would be restored
      if: inputs.cache == 'true' && steps.setup.outputs.mode != 'comment'
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        GH_ENTERPRISE_TOKEN: ${{ inputs.token }}
        MODE: ${{ steps.setup.outputs.mode }}
        NAME: ${{ inputs.name }}
      run: |
        # GitHub prefers a pull request's own entries, and an earlier push can have forged one.
        cd "$RUNNER_TEMP"
        keys=
        if [ "$MODE" = evaluate ] && ! keys=$(
          gh api --paginate --method GET "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/actions/caches" \
            --raw-field "ref=$GITHUB_REF" --jq '.actions_caches[].key'
        ); then
          echo "::warning::The cache is not used, since it could not be listed. That needs gh, and actions: read."
        elif grep -qiF -e "$NAME-home-" -e "$NAME-images-" <<< "$keys"; then
          echo "::warning::The cache is not used, since a job of this pull request wrote to it."
        else
          echo trusted=true >> "$GITHUB_OUTPUT"
        fi

    - id: restore-home
      if: steps.vet-cache.outputs.trusted == 'true'
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/proofmill-home
        key: ${{ inputs.name }}-home-${{ runner.arch }}-${{ steps.setup.outputs.month }}-${{ github.sha }}
        restore-keys: ${{ inputs.name }}-home-${{ runner.arch }}-${{ steps.setup.outputs.month }}

    - id: restore-images
      if: steps.vet-cache.outputs.trusted == 'true'
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/proofmill-images.tar
        key: ${{ inputs.name }}-images-${{ runner.arch }}-${{ steps.setup.outputs.month }}-${{ github.sha }}
        restore-keys: ${{ inputs.name }}-images-${{ runner.arch }}-${{ steps.setup.outputs.month }}

    - id: load-images
      name: Load the cached images
      if: steps.restore-images.outputs.cache-matched-key != ''
      shell: bash
      run: |
        docker load --quiet --input "$RUNNER_TEMP/proofmill-images.tar" ||
          echo "::warning::The cached images could not be loaded, so they will be built."
        rm -f "$RUNNER_TEMP/proofmill-images.tar"

    - id: evaluate
      name: Evaluate the pull request
      if: steps.setup.outputs.mode == 'evaluate'
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        PROOFMILL_HOME: ${{ runner.temp }}/proofmill-home
        WORK: ${{ steps.setup.outputs.work }}
        PROJECT: ${{ inputs.project }}
        PLAN: ${{ inputs.plan }}
        SETTINGS: ${{ inputs.settings }}
        SANDBOX: ${{ inputs.sandbox }}
        MODEL: ${{ inputs.model }}
        MAX_USD: ${{ inputs.max-usd }}
        FIX: ${{ inputs.fix }}
        AGENT: ${{ inputs.agent }}
      run: |
        flags=("--repo=$PROJECT" "--out=$WORK/out")
        [ -z "$PLAN" ] || flags+=("--plan=$PLAN")
        [ -z "$SETTINGS" ] || flags+=("--settings=$SETTINGS")
        [ -z "$SANDBOX" ] || flags+=("--sandbox=$SANDBOX")
        [ -z "$MODEL" ] || flags+=("--model=$MODEL")
        [ -z "$MAX_USD" ] || flags+=("--max-usd=$MAX_USD")
        [ -z "$AGENT" ] || flags+=("--agent=$AGENT")
        [ "$FIX" != true ] || flags+=(--fix)
        # The last step fails the job, once the result has been uploaded and posted.
        code=0
        "$RUNNER_TEMP/proofmill-venv/bin/proofmill" pr "${flags[@]}" || code=$?
        echo "code=$code" >> "$GITHUB_OUTPUT"

    - id: upload
      if: steps.evaluate.outputs.result != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.name }}
        path: ${{ steps.setup.outputs.work }}/out
        overwrite: true

    - id: download
      if: steps.setup.outputs.mode == 'comment'
      uses: actions/download-artifact@v5
      with:
        name: ${{ inputs.name }}
        path: ${{ steps.setup.outputs.work }}/out
        run-id: ${{ github.event.workflow_run.id }}
        github-token: ${{ inputs.token }}

    - id: comment
      name: Post the comment
      if: >-
        steps.setup.outputs.mode == 'comment' ||
        inputs.comment == 'true' && github.event_name == 'pull_request' && steps.evaluate.outputs.result != ''
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        WORK: ${{ steps.setup.outputs.work }}
        NAME: ${{ inputs.name }}
      run: |
        # A comment that cannot be posted does not change a verdict.
        "$RUNNER_TEMP/proofmill-venv/bin/proofmill" comment "--name=$NAME" "$WORK/out/result.json" ||
          [ "$GITHUB_EVENT_NAME" = pull_request ]

    # Only these steps save, and no pull request's code runs in their job.
    - id: warm
      name: Build the image and the environment, lint the base and list its tests
      if: inputs.cache == 'true' && steps.setup.outputs.mode == 'warm'
      shell: bash
      env:
        PROOFMILL_HOME: ${{ runner.temp }}/proofmill-home
        PROJECT: ${{ inputs.project }}
        SETTINGS: ${{ inputs.settings }}
        SANDBOX: ${{ inputs.sandbox }}
      run: |
        flags=("--repo=$PROJECT" --base=HEAD)
        [ -z "$SETTINGS" ] || flags+=("--settings=$SETTINGS")
        [ -z "$SANDBOX" ] || flags+=("--sandbox=$SANDBOX")
        # The base is only examined when something differs from it. Its test results are not
        # cached here: a pull request's job runs the base only if a test fails or is missing.
        difference=$(mktemp "./$PROJECT/proofmill-warm.XXXXXX")
        trap 'rm -f "$difference"' EXIT
        code=0
        "$RUNNER_TEMP/proofmill-venv/bin/proofmill" check "${flags[@]}" || code=$?
        case $code in 0 | 1 | 3) ;; *) exit "$code" ;; esac

    - id: save-images
      name: Pack the images
      if: inputs.cache == 'true' && steps.setup.outputs.mode == 'warm' && inputs.sandbox != 'bwrap'
      shell: bash
      env:
        RESTORED: ${{ steps.restore-images.outputs.cache-matched-key }}
      run: |
        mapfile -t images < <(
          docker image ls --format '{{.Repository}}:{{.Tag}}' \
            --filter reference=proofmill-sandbox --filter reference=proofmill-environment | sort
        )
        digest=$(printf '%s\n' "${images[@]}" | sha256sum | cut -c1-24)
        if [ ${#images[@]} -gt 0 ] && [[ $RESTORED != *"$digest" ]]; then
          docker save --output "$RUNNER_TEMP/proofmill-images.tar" "${images[@]}"
          echo "digest=$digest" >> "$GITHUB_OUTPUT"
        fi

    - id: cache-images
      if: steps.setup.outputs.mode == 'warm' && steps.save-images.outputs.digest != ''
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/proofmill-images.tar
        key: ${{ inputs.name }}-images-${{ runner.arch }}-${{ steps.setup.outputs.month }}-${{ steps.save-images.outputs.digest }}

    - id: cache-home
      if: inputs.cache == 'true' && steps.setup.outputs.mode == 'warm'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/proofmill-home
        key: ${{ inputs.name }}-home-${{ runner.arch }}-${{ steps.setup.outputs.month }}-${{ github.sha }}

    - id: verdict
      name: End with the verdict
      if: steps.setup.outputs.mode == 'evaluate'
      shell: bash
      env:
        CODE: ${{ steps.evaluate.outputs.code }}
      run: exit "${CODE:-4}"
