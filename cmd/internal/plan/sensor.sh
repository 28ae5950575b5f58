#!/bin/sh
# Written by "gpusensor setup", which will overwrite any edit. Touch it to restart every sensor,
# as setup does by writing it anew.
#
# execd can spin for good on a load sensor that exits, so this script answers for the binary
# whenever that cannot start or has died, and tries it again after each request.
sensor=@BINARY@
settings=@SETTINGS@
[ -z "$settings" ] || export GPUSENSOR_CONFIG="$settings"
unset LD_BIND_NOW
trap : HUP
HOST=${HOST:-$(hostname)}

# A FORCED complex is reported only where the site forces it anyway.
case $HOST in
#@FORCED@
*) forced= ;;
esac

while :; do
	case $("$sensor" --version 2>/dev/null </dev/null) in
	gpusensor*)
		"$sensor" && exit 0
		trouble=died
		;;
	*) trouble=cannot_start ;;
	esac
	read -r request || exit 0
	[ "$request" != quit ] || exit 0
	report=begin
	for value in @FALLBACK@ $forced "gpu_launcher:$trouble"; do
		report="$report
$HOST:$value"
	done
	# cat makes one write of it, where some shells would make one for each line.
	cat <<END
$report
end
END
done
