#!/bin/sh
# Keeps the servers of an nginx upstream equal to the instances of a service. See nginx.conf beside this file.
#
#   leyline watch --name web --exact --exec 'sh nginx-upstream.sh /etc/nginx/web.servers'
#
# Further arguments go to nginx, such as -c FILE. leyline does not run this while it cannot tell what matches,
# so nginx keeps its last list. If this fails, the old list is put back and leyline tries again.
set -eu
servers=$1
shift

# A URL is its provider's text, so nothing but a host and a port is let into the configuration.
jq -r '
  [.[].metadata.url // empty
    | capture("\\A(?<scheme>https?://)?(?<host>[a-zA-Z0-9][a-zA-Z0-9.-]*|\\[[0-9a-fA-F:]+\\])(?<port>:[0-9]{1,5})?(/|\\z)")
    | "server \(.host)\(.port // if .scheme == "https://" then ":443" else "" end);"]
  | unique
  # nginx refuses an upstream with no server.
  | if length == 0 then "server 127.0.0.1:1 down;" else .[] end
' >"$servers.new"

if cmp -s "$servers.new" "$servers"; then
  rm "$servers.new"
  exit
fi
cp "$servers" "$servers.old"
mv "$servers.new" "$servers"
nginx "$@" -s reload || {
  mv "$servers.old" "$servers"
  exit 1
}
rm "$servers.old"
