package main

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/test/rig"
)

func TestHoldersIdleTimeAndHistory(t *testing.T) {
	t.Parallel()
	records := rig.TempDir(t)
	h := rig.NewHost(t, "h100x8", quick, `idle_after = "200ms"`, fmt.Sprintf("records_dir = %q", records))
	h.Change("gpu 0-7 util=0")
	h.Change("gpu 1 util=60")
	h.Job("11.1", "user1", `"devices":["`+rig.UUID(0)+`"]`)
	h.Job("12.1", "user2", `"devices":["`+rig.UUID(1)+`"]`)
	h.Job("13.1", "user1", `"devices":["`+rig.UUID(2)+`"],"share_bytes":1073741824`)
	end := h.Job("14.2", "user2", `"devices":["`+rig.UUID(2)+`"],"share_bytes":1073741824`)
	s := h.Start()
	r := s.Await("gpu_idle:2", "gpu.0.job:11.1", "gpu.0.user:user1", "gpu.2.job:13.1+14.2", "gpu.2.user:user1+user2", "gpu.1.idle:0", "gpu.3.job:none", "gpu_records:ok")
	require.Regexp(t, "^[1-9]", r.Get("gpu.0.idle"))
	require.Regexp(t, `job 11.1 of user1, idle for \d+`, h.Run("show"))
	require.Contains(t, h.Run("show", "--format", "json"), `"holders":[{"job":"12.1","user":"user2","uuid":"`+rig.UUID(1)+`","idle_seconds":0}]`)
	require.Contains(t, h.Run("show", "--format", "prometheus"), `gpusensor_gpu_job_info{gpu="1",job_id="12.1",mig_uuid="",user="user2",`)
	require.True(t, rig.Parse(t, h.Run("show", "--probe", "--format", "sge")).Has("gpu.0.user:user1", "gpu_idle:"), "a glance cannot tell what is idle")

	history := func() string { return h.Run("history", "--host", "node1", "--since", "1h") }
	h.Change("gpu 1 xid=79")
	require.Regexp(t, `node1 +1 +h100 +failed +79 +12.1 +Xid 79 at`, rig.AwaitText(t, "failed  79", history))
	require.Contains(t, s.Ask().Get("gpu.1.reason"), "Xid 79 at")
	h.Run("drain", "3", "--reason", "fan, <loud>\x1b[2J"+fmt.Sprintf("%0200d", 0))
	require.Regexp(t, `^by .*: fan; _loud_.\[2J0+$`, s.Await("gpu.3.state:drained").Get("gpu.3.reason"))
	require.Len(t, s.Ask().Get("gpu.3.reason"), 100)
	h.Run("undrain", "3")
	require.Regexp(t, `3 +h100 +drained +- +- +by \S+: fan, <loud>\?.*\n.* 3 +h100 +back`, rig.AwaitText(t, "back", history))

	end()
	require.Contains(t, rig.AwaitText(t, "\nfrom ", func() string { return h.Try("job", "14").Stdout }), "h100 share")
	require.Contains(t, h.Run("job", "12.1"), "card 1 raised Xid 79")
}

func TestIdleTimeOutlastsARestart(t *testing.T) {
	t.Parallel()
	h := rig.NewHost(t, "t4x2", quick, `idle_after = "3s"`, `timeout = "2m"`)
	h.Change("gpu 0 util=0")
	h.Job("1.1", "user1", `"devices":["`+rig.UUID(0)+`"]`)
	s := h.Start()
	s.Await("gpu_idle:1")
	s.Quit()
	require.Equal(t, "1", h.Start().Await("gpu_status:ok").Get("gpu_idle"))
}

func TestReportsFromRecordsOfFormatVersion1(t *testing.T) {
	t.Parallel()
	records := filepath.Join(rig.Root, "testdata/stored/usage-v1/records")
	h := rig.NewHost(t, "no-gpu", fmt.Sprintf("records_dir = %q", records))
	var all string
	for _, args := range [][]string{
		{"job", "101"}, {"job", "102"}, {"job", "102.2", "--format", "json"}, {"job", "103"}, {"job", "104"},
		{"usage", "--since", "2026-03", "--until", "2026-04"}, {"usage", "--until", "2026-03-02", "--by", "model", "--format", "json"},
		{"usage", "--since", "2026-03-01", "--by", "project", "--format", "csv"}, {"usage", "--until", "2020-01"}, {"history"}, {"history", "--host", "node2", "--format", "json"},
	} {
		cmd := h.Command(args...)
		cmd.Env = append(cmd.Env, "TZ=UTC")
		r := rig.Try(t, cmd)
		require.Zero(t, r.Status, r.Stderr)
		all += fmt.Sprintln("$", args) + r.Stdout + r.Stderr + "\n"
	}
	requireGolden(t, "testdata/golden/records", all)
}
