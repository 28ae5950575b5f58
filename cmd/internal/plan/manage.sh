#!/bin/sh
# Written by "gpusensor setup", which will overwrite any edit. Cron runs it every minute.
sensor=@BINARY@
settings=@SETTINGS@
[ -z "$settings" ] || export GPUSENSOR_CONFIG="$settings"
exec env @CELL@ "$sensor" manage --apply
