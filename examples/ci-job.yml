# A GitHub Actions job that waits for a service and tests it. The runner has leyline installed, and needs no node and no
# home. LEYLINE_PASS is a secret made once, with: leyline pass --name ci
name: smoke test
on: push
jobs:
  smoke:
    runs-on: self-hosted
    steps:
      - name: Wait for the API, and call it
        shell: bash
        env:
          LEYLINE_PASS: ${{ secrets.LEYLINE_PASS }}
        run: |
          url=$(leyline resolve api --wait 2m)
          curl --fail --url "$url/health"
