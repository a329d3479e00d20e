# Previews the stack `prod` on a pull request, and deploys it on a push to main.
# Copy this to .github/workflows/, and give the repository:
#   variables  GCP_WORKLOAD_IDENTITY_PROVIDER, GCP_SERVICE_ACCOUNT, PULUMI_BACKEND_URL (gs://BUCKET)
#   a secret   PULUMI_CONFIG_PASSPHRASE
# With authorizedNetworks set, the runner's address must be among them.
name: Deploy
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
  id-token: write # to sign in to Google Cloud with no key
# An update that is cancelled leaves the stack locked, so runs take turns.
concurrency:
  group: prod-${{ github.ref }}
  cancel-in-progress: false
jobs:
  pulumi:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    environment: ${{ github.event_name == 'push' && 'prod' || 'prod-preview' }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache-dependency-path: "**/go.sum"
      - uses: google-github-actions/auth@v3
        with:
          workload_identity_provider: ${{ vars.GCP_WORKLOAD_IDENTITY_PROVIDER }}
          service_account: ${{ vars.GCP_SERVICE_ACCOUNT }}
      - uses: google-github-actions/setup-gcloud@v3
        with:
          install_components: gke-gcloud-auth-plugin
      - uses: pulumi/actions@v6
        with:
          command: ${{ github.event_name == 'push' && 'up' || 'preview' }}
          stack-name: prod
          cloud-url: ${{ vars.PULUMI_BACKEND_URL }}
        env:
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
