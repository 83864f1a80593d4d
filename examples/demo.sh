#!/bin/sh
# Two nodes on loopback, each in a temporary home: one offers a service, and the other finds it and calls it.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
homes=$(mktemp -d)
cd "$homes"

leyline() { node "$root/bin/leyline.js" "$@"; }
show() { printf '\n$ %s\n' "$*" && "$@"; }
field() { node -p "JSON.parse(fs.readFileSync(0, 'utf8')).$1"; }
clean_up() {
  for home in web ops; do leyline --home "$home" stop >/dev/null 2>&1 || true; done
  cd / && rm -rf "$homes"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

echo '# A node starts, and offers a service.'
show leyline --home web serve --detach --listen 127.0.0.1:0 --no-mdns
show leyline --home web register --name code-reviewer --tag skill:code-review
address=$(leyline --home web status --json | field 'multiaddrs[0]')
key=$(leyline --home web keys show --json | field publicKey)

printf '\n# A second node connects. It trusts nobody yet, so the service is hidden.\n'
show leyline --home ops serve --detach --listen 127.0.0.1:0 --no-mdns --peer "$address"
show leyline --home ops discover --tag skill:code-review

printf '\n# Once the provider is allowed, it is there.\n'
show leyline --home ops trust allow "$key" --label web
show leyline --home ops discover --tag skill:code-review
show leyline --home ops discover --tag skill:code-review --json

printf '\n# While the provider is stopped, it is gone.\n'
show leyline --home web stop
show leyline --home ops discover --tag skill:code-review
show leyline --home web serve --detach --listen "${address%/p2p/*}" --no-mdns

printf '\n# The provider puts a program behind the service, and lets the second node call it.\n'
show leyline --home web trust allow "$(leyline --home ops keys show --json | field publicKey)" --label ops
show leyline --home web register --name code-reviewer --tag skill:code-review --allow ops \
  --expose-cmd 'grep -n TODO | sed "s/^/Unfinished on line /"'
printf 'add(a, b)\n// TODO: subtract\n' |
  show leyline --home ops connect code-reviewer --tag skill:code-review --wait 10s
