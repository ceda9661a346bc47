#!/usr/bin/env bash
# Registers an init script as disabled. One that is registered already stays as it is.
args=()
for arg; do
  [ "$arg" != defaults ] || arg=defaults-disabled
  args+=("$arg")
done
exec /usr/sbin/update-rc.d "${args[@]}"
