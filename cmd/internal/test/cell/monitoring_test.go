//go:build cluster

package cell

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

func TestPromtoolAcceptsEveryHost(t *testing.T) {
	t.Parallel()
	hosts, err := os.ReadDir(filepath.Join(rig.Root, "testdata/hosts"))
	require.NoError(t, err)
	require.NotEmpty(t, hosts)
	for _, host := range hosts {
		h := rig.NewHost(t, host.Name())
		if host.Name() == "desktop" {
			h.Change(`gpu 0 name="a\x22b\x5cc\x0a\xff}"`)
		}
		promtool := rig.Command(t, tool(t, "monitoring/usr/bin/promtool"), "check", "metrics")
		promtool.Stdin = strings.NewReader(h.Run("show", "--format", "prometheus"))
		require.Equal(t, rig.Result{}, rig.Try(t, promtool), host.Name())
	}
}

// monitoredHost has gpusensor and the monitoring programs where packages would put them, in namespaces
// of its own. The sensor finds its settings through the cell, which cron and Nagios know nothing of.
const monitoredHost = `
mount -t proc proc /proc
ip link set lo up
mkdir -p layers root/usr/bin sge/default/common active_jobs
mount -t tmpfs tmpfs layers
mkdir layers/etc layers/work
cp "$BINARY" root/usr/bin/
mount -t overlay overlay -o "ro,lowerdir=root/usr:$MONITORING/usr:/usr" /usr
mount -t overlay overlay -o lowerdir=/etc,upperdir=layers/etc,workdir=layers/work /etc
for dir in /run /var/lib /var/spool; do mount -t tmpfs -o mode=755 tmpfs $dir; done
mkdir -p /etc/cron.d /var/spool/cron/crontabs /var/lib/prometheus/node-exporter nagios/results
mount --bind logs /var/log
rm -f /etc/cron.d/* /etc/crontab /etc/gpusensor.toml
cp "$MONITORING/etc/pam.d/cron" /etc/pam.d/
cp crontab /etc/cron.d/gpusensor
grep -vE '^(run_dir|log) ' gpusensor.toml >sge/default/common/gpusensor.toml
python3 -uc 'from socket import *; s = socket(AF_UNIX, SOCK_DGRAM); s.bind("/run/syslog"); [print(s.recv(999).decode()) for _ in range(99)]' >syslog &
sleep 300 | SGE_ROOT=$PWD/sge gpusensor &
until gpusensor check | grep -q sensor; do sleep 0.2; done

cron -f &
prometheus-node-exporter --web.listen-address=127.0.0.1:9100 --collector.disable-defaults --collector.textfile \
	--collector.textfile.directory=/var/lib/prometheus/node-exporter 2>/dev/null &
chown -R nobody nagios
nagios4 "$PWD/nagios.cfg" >nagios.out &
until grep -q 'GPU WARNING' nagios/status.dat && curl -sf -m 5 127.0.0.1:9100/metrics >metrics && grep -q gpusensor_ metrics && [ -s mail ]; do
	sleep 0.5
done 2>/dev/null

# NHC evaluates the part after the first ||, and takes any status but 0 as an unhealthy node.
nhc() { (eval "$(sed 's/^[^|]*||//' nhc.conf)") >/dev/null && echo healthy || echo unhealthy; }
nhc
echo gpu 1 lost=1 >>host
until gpusensor check | grep -q CRITICAL; do sleep 0.2; done
nhc`

func TestDocumentedMonitoringLines(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2", `interval = "250ms"`)
	h.Run("drain", "0", "--reason", "fan")
	rig.Write(t, h.Path("crontab"), rig.Documented(t, "monitoring.md", "* * * * *"), 0o644)
	rig.Write(t, h.Path("nhc.conf"), rig.Documented(t, "monitoring.md", "* ||"), 0o644)
	rig.Write(t, h.Path("root/usr/sbin/sendmail"), "#!/bin/sh\ncat >"+h.Path("mail.new")+" && mv "+h.Path("mail.new")+" "+h.Path("mail")+"\n", 0o755)
	rig.Write(t, h.Path("logs/keep"), "", 0o644)
	rig.Write(t, h.Path("objects.cfg"), rig.Documented(t, "monitoring.md", "define command")+strings.ReplaceAll(`
		define contact {;contact_name c;host_notification_commands check_gpu;service_notification_commands check_gpu;}
		define host {;host_name n;max_check_attempts 1;}
		define service {;host_name n;service_description gpu;check_command check_gpu;max_check_attempts 1;check_interval 1;}
		`, ";", "\n"), 0o644)
	rig.Write(t, h.Path("nagios.cfg"), strings.NewReplacer(" ", "\n", "DIR", h.Path("nagios")).Replace("cfg_file=objects.cfg "+
		"nagios_user=nobody nagios_group=nogroup interval_length=1 status_update_interval=2 use_syslog=0 check_for_updates=0 "+
		"retain_state_information=0 check_external_commands=0 log_file=DIR/log status_file=DIR/status.dat temp_file=DIR/temp temp_path=DIR "+
		"object_cache_file=DIR/cache check_result_path=DIR/results lock_file=DIR/lock query_socket=DIR/socket "), 0o644)

	cmd := rig.Command(t, "timeout", "-s", "KILL", "200", "unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "bash", "-ec", monitoredHost)
	cmd.Dir = h.Dir
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "BINARY=" + rig.Binary, "MONITORING=" + tool(t, "monitoring")}
	r := rig.Try(t, cmd)
	require.Equal(t, "healthy\nunhealthy\n", r.Stdout, r.Stderr+rig.Read(h.Path("nagios.out")))

	require.Regexp(t, `plugin_output=GPU WARNING - gpu 0 drained: .*fan \(sensor\)\n.*\n\tperformance_data=cards=2 `, rig.Read(h.Path("nagios/status.dat")))
	require.Regexp(t, `<30>.* gpusensor\[\d+\]: level=INFO msg="card changed" gpu=0 .*state=drained`, rig.Read(h.Path("syslog")))
	require.Contains(t, rig.Read(h.Path("mail")), "GPU WARNING - gpu 0 drained")
	require.Contains(t, rig.Read(h.Path("metrics")), "\nnode_textfile_scrape_error 0\n")
	require.Contains(t, rig.Read(h.Path("metrics")), "\ngpusensor_cards_offered 1\n")
	require.Equal(t, 2, strings.Count(rig.Read(h.Path("logs/gpusensor.csv")), ",sensor,ok,"))
}
