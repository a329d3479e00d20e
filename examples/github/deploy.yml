# Runs the stack `prod` from GitHub Actions. Copy this to .github/workflows/; docs/administrators/ci.md has the one-time set-up.
name: Deploy
on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "23 3 * * *"
  workflow_dispatch:
    inputs:
      action:
        type: choice
        options: [deploy, pause, resume, drift]
permissions:
  contents: read
  id-token: write # to sign in to Google Cloud with no key
# An update that is cancelled leaves the stack locked, so runs take turns.
concurrency:
  group: prod-${{ github.ref }}
  cancel-in-progress: false
env:
  ACTION: ${{ inputs.action || fromJSON('{"pull_request":"preview","push":"deploy","schedule":"drift"}')[github.event_name] }}
  PULUMI_STACK: prod
  PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
defaults:
  run:
    shell: bash
jobs:
  pulumi:
    # GitHub gives a fork's pull request no token to sign in with.
    if: ${{ github.event_name != 'pull_request' || vars.GCP_PREVIEW_ACCOUNT != '' && !github.event.pull_request.head.repo.fork }}
    # A preview runs the branch's code with the key to the stack's secrets. So it waits until a reviewer lets it, and Google
    # gives the preview account to no job outside this environment.
    environment: ${{ github.event_name == 'pull_request' && 'preview' || '' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache-dependency-path: "**/go.sum"
      - uses: google-github-actions/auth@v3
        with:
          workload_identity_provider: ${{ vars.GCP_WORKLOAD_IDENTITY_PROVIDER }}
          service_account: ${{ env.ACTION == 'preview' && vars.GCP_PREVIEW_ACCOUNT || vars.GCP_SERVICE_ACCOUNT }}
      - uses: google-github-actions/setup-gcloud@v3
        with:
          install_components: gke-gcloud-auth-plugin
      - uses: pulumi/actions@v6
        with:
          pulumi-version: 3.277.0

      # The deployed stack remembers a pause, so nothing has to be committed.
      - name: Keep a pause until it is lifted
        run: |
          outputs=$(pulumi stack output --json)
          if [ "$ACTION" = resume ]; then
            pulumi config set paused false
          elif [ "$ACTION" = pause ] || grep -q '^  "paused": true' <<<"$outputs"; then
            pulumi config set paused true
            echo "::notice::The stack is paused. Run this workflow with resume to lift that."
          fi

      - name: Preview
        if: env.ACTION == 'preview'
        run: pulumi preview --diff

      # A finished GPU Pod goes with its node, which is no drift.
      - name: Check for drift
        if: env.ACTION == 'drift'
        run: pulumi preview --refresh --diff --expect-no-changes --exclude '**:Pod::gpu-pod'

      - name: Update
        if: env.ACTION == 'deploy' || env.ACTION == 'pause' || env.ACTION == 'resume'
        run: pulumi up --refresh --yes

      - name: Verify
        if: env.ACTION == 'deploy' || env.ACTION == 'pause' || env.ACTION == 'resume'
        run: |
          export KUBECONFIG=$RUNNER_TEMP/kubeconfig.yaml
          pulumi stack output kubeconfig --show-secrets >"$KUBECONFIG"
          make verify TIMEOUT=60m
          make status
