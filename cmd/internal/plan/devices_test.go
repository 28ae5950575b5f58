package plan

import (
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

func TestWhichScriptsSetTheDevices(t *testing.T) {
	for line, sets := range map[string]bool{
		`export CUDA_VISIBLE_DEVICES=0`:                                         true,
		`CUDA_VISIBLE_DEVICES=$(pick) exec "$@"`:                                true,
		`setenv CUDA_VISIBLE_DEVICES $gpu`:                                      true,
		`echo "CUDA_VISIBLE_DEVICES=$SGE_GPU" >>$SGE_JOB_SPOOL_DIR/environment`: true,
		`unset CUDA_VISIBLE_DEVICES`:                                            true,
		`: ${CUDA_VISIBLE_DEVICES:=0}`:                                          true,
		`os.environ["CUDA_VISIBLE_DEVICES"] = card`:                             true,
		`$ENV{CUDA_VISIBLE_DEVICES} = $card;`:                                   true,
		"export CUDA_VISIBLE_DEVICES=1\r":                                       true,
		`export CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES:-0}`:                true,
		`export CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES,1`:                   true,
		`echo "job #$JOB_ID"; export CUDA_VISIBLE_DEVICES=1`:                    true,
		`[[ -v CUDA_VISIBLE_DEVICES ]]`:                                         false,
		`echo "warning: CUDA_VISIBLE_DEVICES not set"`:                          false,
		`env | grep ^CUDA_VISIBLE_DEVICES=`:                                     false,
		`exec env CUDA_VISIBLE_DEVICES="$CUDA_VISIBLE_DEVICES" "$@"`:            false,
		`if os.environ["CUDA_VISIBLE_DEVICES"] == "":`:                          false,
		`# export CUDA_VISIBLE_DEVICES=0`:                                       false,
		`exec "$@" # once set CUDA_VISIBLE_DEVICES`:                             false,
		`logger "job $JOB_ID has $CUDA_VISIBLE_DEVICES"`:                        false,
		`echo "CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES:-none}" >>log`:       false,
		`export SINGULARITYENV_CUDA_VISIBLE_DEVICES="$CUDA_VISIBLE_DEVICES"`:    false,
		`export CUDA_VISIBLE_DEVICES`:                                           false,
		`printenv CUDA_VISIBLE_DEVICES >>log`:                                   false,
		`mpirun -x CUDA_VISIBLE_DEVICES "$@"`:                                   false,
		`card = os.environ.get("CUDA_VISIBLE_DEVICES")`:                         false,
	} {
		require.Equal(t, sets, setsDevices("#!/bin/sh\n"+line+"\n"), line)
	}
}

func TestScriptIsFollowedIntoOthers(t *testing.T) {
	dir := t.TempDir()
	s := &Site{Common: dir + "/default/common"}
	rig.Write(t, dir+"/pick", "export CUDA_VISIBLE_DEVICES=0\n", 0o644)
	rig.Write(t, dir+"/sources", "#!/bin/sh\n. \"$SGE_ROOT/pick\"\n", 0o755)
	rig.Write(t, dir+"/runs", "#!/bin/sh\nexec "+dir+"/sources \"$@\"\n", 0o755)
	rig.Write(t, dir+"/logs", "#!/bin/sh\nenv >>"+dir+"/pick\n"+dir+"/logs\n", 0o755)
	rig.Write(t, dir+"/start.d/cards.sh", "export CUDA_VISIBLE_DEVICES=0\n", 0o644)
	rig.Write(t, dir+"/beside", "#!/bin/sh\n. \"$(dirname \"$0\")/pick\"\n", 0o755)
	rig.Write(t, dir+"/variable", "#!/bin/sh\nD="+dir+"; . ${D}/pick\n", 0o755)
	rig.Write(t, dir+"/loops", "#!/bin/sh\nfor f in "+dir+"/start.d/*.sh; do . $f; done\n", 0o755)
	for command, want := range map[string]verdict{
		dir + "/beside":                       {setter: dir + "/pick"},
		dir + "/variable":                     {setter: dir + "/pick"},
		dir + "/loops":                        {setter: dir + "/start.d/cards.sh"},
		"/bin/sh " + dir + "/elsewhere":       {unread: dir + "/elsewhere"},
		"root@" + dir + "/runs $job_id":       {setter: dir + "/pick"},
		"/bin/sh " + dir + "/pick":            {setter: dir + "/pick"},
		"$sge_root/sources":                   {setter: dir + "/pick"},
		"/usr/bin/env CUDA_VISIBLE_DEVICES=0": {setter: "/usr/bin/env CUDA_VISIBLE_DEVICES=0"},
		dir + "/logs":                         {},
		dir + "/elsewhere":                    {unread: dir + "/elsewhere"},
	} {
		require.Equal(t, want, s.judge(command), command)
	}
}
