# shellcheck shell=sh
# Gives a qlogin session the GPU variables of its job. Other jobs have them already.
if [ -z "${SGE_GPU+set}" ]; then
	eval "$(exec timeout --foreground -s KILL 0.9 gpusensor env 2>/dev/null </dev/null)"
fi
