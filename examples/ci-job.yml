# A GitHub Actions job that waits for a service and tests it. The runner has leyline and jq installed, and needs no node
# running. LEYLINE_INVITE is a secret made with: leyline invite --uses 1000 --expires 30d --valid 1h --tag 'ci:*'
name: smoke test
on: push
jobs:
  smoke:
    runs-on: self-hosted
    steps:
      - name: Wait for the staging API, and call it
        shell: bash
        env:
          LEYLINE_HOME: ${{ runner.temp }}/leyline
          LEYLINE_INVITE: ${{ secrets.LEYLINE_INVITE }}
        run: |
          set -o pipefail
          echo "$LEYLINE_INVITE" | leyline join - --name ci
          url=$(leyline discover --tag api --tag env:staging --all-tags --wait 2m --json | jq -r '.[0].metadata.url')
          curl --fail --url "$url/health"
