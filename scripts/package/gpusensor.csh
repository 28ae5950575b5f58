# Gives a qlogin session the GPU variables of its job. Other jobs have them already.
if (! $?SGE_GPU) then
	eval "`/bin/sh -c 'timeout -s KILL 0.9 gpusensor env --csh 2>/dev/null </dev/null; exit 0'`"
endif
