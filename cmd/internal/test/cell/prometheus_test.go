//go:build cluster

package cell

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

func TestAlertRules(t *testing.T) {
	t.Parallel()
	rig.Must(t, rig.Command(t, tool(t, "monitoring/usr/bin/promtool"), "test", "rules", filepath.Join(rig.Root, "testdata/alerts_test.yml")))
}

// eventfulHost has something for every panel and rule.
func eventfulHost(t *testing.T) *rig.Host {
	h := rig.NewHost(t, "h100x8", `interval = "250ms"`, `idle_after = "1s"`)
	h.Change("gpu 7 mig=1g.10gb:9728")
	h.Change("gpu 1 util=60")
	h.LogXid(4, 5, 79)
	h.Job("1.1", "user1", `"devices":["`+rig.UUID(0)+`"]`)
	h.Job("2.1", "user2", `"devices":["`+rig.UUID(1)+`"]`)
	h.Start().Await("gpu_idle:1", "gpu_failed:1")
	return h
}

// startPrometheus has it scrape the host, and returns a function that waits for a query to have a result.
func startPrometheus(t *testing.T, h *rig.Host) (await func(query string)) {
	exporter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		out, _ := h.Command("show", "--format", "prometheus").Output()
		_, _ = w.Write(out)
	}))
	t.Cleanup(exporter.Close)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	rig.Write(t, h.Path("prometheus.yml"), fmt.Sprintf(`{rule_files: [%q], scrape_configs: [{job_name: node, scrape_interval: 2s, static_configs: [{targets: [%q]}]}]}`,
		filepath.Join(rig.Root, "scripts/package/alerts.yml"), exporter.Listener.Addr()), 0o644)
	server := rig.Command(t, tool(t, "monitoring/usr/bin/prometheus"), "--config.file", h.Path("prometheus.yml"),
		"--storage.tsdb.path", h.Path("tsdb"), "--web.listen-address", free.Addr().String())
	require.NoError(t, server.Start())
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })

	client := http.Client{Timeout: rig.Deadline}
	return func(query string) {
		t.Helper()
		rig.Await(t, "a result for "+query, func() (bool, string) {
			response, err := client.Get("http://" + free.Addr().String() + "/api/v1/query?query=" + url.QueryEscape(query))
			if err != nil {
				return false, err.Error()
			}
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			return strings.Contains(string(body), `"result":[{`), string(body)
		})
	}
}

func TestEveryDashboardQueryHasAResult(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(rig.Read(filepath.Join(rig.Root, "scripts/package/grafana.json"))), &dashboard))
	require.NotEmpty(t, dashboard.Panels)

	await := startPrometheus(t, eventfulHost(t))
	for _, panel := range dashboard.Panels {
		require.NotEmpty(t, panel.Targets)
		for _, target := range panel.Targets {
			await(strings.NewReplacer("$instance", ".*", "$__range", "1d").Replace(target.Expr))
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			await(regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`).ReplaceAllString(variable.Query, `$1{$2!=""}`))
		}
	}
	// The rules' own test has made-up series, so it cannot tell whether the sensor has them.
	for _, metric := range regexp.MustCompile(`gpusensor_\w+`).FindAllString(rig.Read(filepath.Join(rig.Root, "scripts/package/alerts.yml")), -1) {
		await(metric)
	}
}
