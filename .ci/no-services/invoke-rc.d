#!/bin/sh
# .ci/install puts this folder first on the PATH of Debian's package scripts, so that they start,
# stop and enable nothing. This one stands in for the two programs that start and stop services.
exit 0
