//go:build site

package site

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// machine has two simulated A100s. Card 0 is /dev/nvidia3, and card 1 /dev/nvidia2.
type machine struct {
	t   *testing.T
	dir string
}

func (m machine) try(verb string, args ...string) rig.Result {
	m.t.Helper()
	cmd := rig.Command(m.t, filepath.Join(rig.Root, "scripts/vm.sh"), append([]string{verb, m.dir}, args...)...)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "VM_IMAGE=" + os.Getenv("TOOLS") + "/vm", "VM_TIMEOUT=200"}
	return rig.Try(m.t, cmd)
}

func (m machine) must(verb string, args ...string) string {
	m.t.Helper()
	r := m.try(verb, args...)
	require.Zero(m.t, r.Status, "%s: %s%s", args, r.Stdout, r.Stderr)
	return r.Stdout
}

func (m machine) root(script string) string {
	m.t.Helper()
	return m.must("sh", "bash", "-ec", script)
}

// user runs a script in a fresh ssh login.
func (m machine) user(script string) string {
	m.t.Helper()
	return m.must("user", "bash", "-ec", script)
}

func (m machine) await(text, script string) string {
	m.t.Helper()
	return rig.AwaitText(m.t, text, func() string { return m.try("sh", "bash", "-c", script).Stdout })
}

// submit starts a job that runs until it is deleted, and returns its number.
func (m machine) submit(options string) string {
	m.t.Helper()
	id := strings.TrimSpace(m.user("qsub -terse -N job -j y -o out.'$JOB_ID' -b y " + options + " 'opens; sleep 3000'"))
	m.await("opens", "cat /home/user1/out."+id)
	return id
}

// opens lists the cards that can be opened. No driver is behind them, so those give another error.
const opens = `#!/bin/bash
for n in 2 3; do (true </dev/nvidia$n) 2>&1 | grep -q 'not permitted' || open+=" $n"; done; echo "opens$open."
`

func newMachine(t *testing.T) machine {
	files := rig.TempDir(t)
	m := machine{t, rig.TempDir(t) + "/vm"}
	m.must("up")
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(m.try("sh", "sh", "-c", "qstat -f -u '*' -explain E; tail /opt/sim/log /var/spool/gridengine/qmaster/messages /var/spool/gridengine/execd/*/messages /home/user1/out.*; journalctl -n 20").Stdout)
		}
		m.must("down")
	})
	rig.Write(t, files+"/opens", opens, 0o755)
	for from, to := range map[string]string{
		rig.Binary: "/usr/bin/gpusensor", files + "/opens": "/usr/local/bin/opens", rig.Fakes: "/opt/.build/fake", rig.Root + "/scripts": "/opt/scripts",
		rig.Root + "/testdata/hosts": "/opt/testdata/hosts", rig.Root + "/scripts/package/gpusensor.sh": "/etc/profile.d/gpusensor.sh",
	} {
		m.must("put", from, to)
	}
	m.root(`cd /opt; chmod -R go-w,a+rX .; scripts/simulate.sh testdata/hosts/a100x2 sim; chmod 666 sim/host
		{ head -n2 sim/gpusensor.toml; printf '%s\n' fence=true 'interval="1s"' 'log="/opt/sim/log"'; } >/etc/gpusensor.toml`)
	require.NotContains(t, m.root("gpusensor setup --apply --assign"), "warning")
	require.Equal(t, "no problem found: 1 of 1 hosts have GPUs\n", m.root("gpusensor doctor"))
	return m
}

// configure changes the global configuration, and waits for execd to hear of that.
func (m machine) configure(sed string) {
	m.t.Helper()
	m.root(`cd $(mktemp -d); qconf -sconf | sed -E -e 1d -e '` + sed + `' >global; qconf -Mconf global; sleep 4`)
}

// The steps share one machine, which takes minutes to start.
func TestSite(t *testing.T) {
	whole := newMachine(t)
	step := func(name string, test func(m machine)) {
		t.Run(name, func(t *testing.T) {
			m := machine{t, whole.dir}
			test(m)
			m.try("sh", "qdel", "-u", "user1")
			m.await("gpu_free=2", "qhost -F gpu_free")
		})
	}
	step("root's prolog and epilog see all cards", func(m machine) {
		m.root(`printf '#!/bin/sh\necho "$1 $(/usr/local/bin/opens)" >>/tmp/hooks\n' >/usr/local/bin/hook; chmod 755 /usr/local/bin/hook`)
		m.configure(`s|^(prolog\|epilog) .*|\1 root@/usr/local/bin/hook \1|`)
		require.Contains(m.t, m.user("qsub -sync y -b y -o cpu opens; qsub -sync y -b y -o gpu -l gpu=1 opens; cat cpu gpu"), "opens.\nopens 3.\n")
		require.Equal(m.t, strings.Repeat("prolog opens 2 3.\nepilog opens 2 3.\n", 2), m.root("cat /tmp/hooks"))
		m.configure(`s/^(prolog|epilog) .*/\1 none/`)
	})
	step("a job's sshd stays in its fence", func(m machine) {
		m.configure(`s|^rsh_daemon .*|rsh_daemon /usr/sbin/sshd -i|; s|^rsh_command .*|rsh_command /usr/bin/ssh -o HostKeyAlias=node1|`)
		rig.AwaitText(m.t, "opens 3.\nin its job", func() string {
			return m.try("user", "qrsh", "-now", "n", "-l", "gpu=1", `opens; echo "gpu 0 compute=$$:900" >>/opt/sim/host; sleep 5
				gpusensor show --format json | grep -q 'stranger' || echo in its job`).Stdout
		})
	})
	step("logins are adopted", func(m machine) {
		require.Equal(m.t, "opens 2 3.\n", m.user("opens"))
		m.root(rig.Documented(m.t, "setup.md", "pam_exec"))
		require.Equal(m.t, "opens.\n", m.user("opens"))
		require.Equal(m.t, "opens.\n", m.user("systemd-run --user --quiet -p Type=oneshot -p StandardOutput=file:$HOME/unit /usr/local/bin/opens; cat unit"))
		require.Equal(m.t, "opens 2 3.\n", m.root("ssh -i /home/user1/.ssh/id_ed25519 -o BatchMode=yes root@node1 opens 2>/dev/null || { cat /home/user1/.ssh/id_ed25519.pub >>.ssh/authorized_keys; ssh -i /home/user1/.ssh/id_ed25519 root@node1 opens; }"))

		id := m.submit("-l gpu=1")
		require.Equal(m.t, "opens 3.\n"+rig.UUID(0)+"\n", m.user(`opens; bash -lc 'echo $CUDA_VISIBLE_DEVICES'`))
		m.user(`(echo "gpu 0 compute=$BASHPID:900" >>/opt/sim/host; while sleep 1; do opens >login; done) </dev/null >/dev/null 2>&1 &`)
		require.NotContains(m.t, m.await(`"job":"`+id+`.1"`, "gpusensor show --format json | tr -d ' '"), "stranger")
		m.root("qdel " + id)
		m.await("opens.", "cat /home/user1/login")
		m.root("pkill -u user1 -f compute=")

		m.root("mount --bind /bin/false /usr/bin/gpusensor")
		require.Contains(m.t, m.user("opens"), "opens", "a broken binary fails no login")
		m.root("umount /usr/bin/gpusensor")
	})
	step("a sensor is replaced while records_dir hangs", func(m machine) {
		m.root(`truncate -s 64M /var/records.img; mkfs.ext4 -q /var/records.img; mkdir /records; mount -o loop /var/records.img /records; chown sgeadmin /records
			echo 'records_dir="/records"' >>/etc/gpusensor.toml`)
		m.await("node1", "ls /records")
		m.root("fsfreeze -f /records")
		defer m.root("fsfreeze -u /records")
		m.submit("-l gpu=1")
		m.await("gpusensor", `ps -eLo stat,args | grep '^D'`)
		const pid = `grep -o '"pid":[0-9]*' /run/gpusensor/snapshot.json | head -1 | cut -d: -f2`
		old := strings.TrimSpace(m.root(pid))
		m.root("kill -9 " + old)
		m.await("new", `[ $(`+pid+`) = `+old+` ] || echo new`)
		m.submit("-l gpu=1")
	})
}
