package control

import (
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/cmd/internal/safefs"
	"gpusensor/cmd/internal/state"
	"gpusensor/cmd/internal/test/rig"
)

func newServer(t *testing.T, host string) *Server {
	s := NewServer(func() []byte { return Encode(Reply{Published: &state.Published{Host: host}}) })
	t.Cleanup(s.Close)
	return s
}

func hostBehind(t *testing.T, run safefs.Dir) string {
	t.Helper()
	reply, err := Ask(run, Request{Kind: Look}, rig.Deadline)
	require.NoError(t, err)
	return reply.Published.Host
}

func TestSensorIsReachedWhateverBecomesOfRunDir(t *testing.T) {
	run := safefs.Dir{Path: rig.TempDir(t) + "/run"}
	_, err := Ask(run, Request{Kind: Look}, rig.Deadline)
	require.ErrorIs(t, err, ErrNoSensor)

	first, second := newServer(t, "first"), newServer(t, "second")
	require.NoError(t, first.Listen(run))
	require.ErrorContains(t, second.Listen(run), "another sensor listens")
	require.NoError(t, os.RemoveAll(run.Path))
	require.Equal(t, "first", hostBehind(t, run))
	require.NoError(t, first.Listen(run))
	require.FileExists(t, run.Join(fileName))

	first.Close()
	require.NoError(t, second.Listen(run))
	require.Equal(t, "second", hostBehind(t, run))

	long := safefs.Dir{Path: run.Join(strings.Repeat("x", 200))}
	require.NoError(t, first.Listen(long))
	require.Equal(t, "first", hostBehind(t, long))
}

func TestOrdinaryUsersCannotUseUpTheConnections(t *testing.T) {
	s := newServer(t, "")
	admitted := 0
	for uid := 1000; uid < 1100; uid++ {
		mine := 0
		for s.enter(uid, false) {
			mine++
		}
		require.LessOrEqual(t, mine, maxForUser)
		admitted += mine
	}
	require.Equal(t, maxForUsers, admitted)
	require.True(t, s.enter(0, true))
	s.leave(1000, false)
	require.True(t, s.enter(1099, false))
}

func TestBadRequestsAreAnswered(t *testing.T) {
	for request, cause := range map[string]string{
		`{"version":1,"kind":"clear"}`:                       "only root may change anything",
		`{"version":2,"kind":"look"}`:                        "speaks version 1",
		`{"version":1,"kind":"dance"}`:                       "does not know the request",
		`{"version":1,"kind":"` + strings.Repeat("x", 1<<20): "at most 64 KiB",
		"": "timeout", // a client that says nothing
	} {
		client, server := net.Pipe()
		go func() {
			defer server.Close()
			newServer(t, "").serve(server, func(Kind) bool { return false })
		}()
		go func() { _, _ = io.WriteString(client, request) }()
		reply, err := io.ReadAll(client)
		require.NoError(t, err)
		require.Contains(t, string(reply), cause)
	}
}

func FuzzRequest(f *testing.F) {
	for _, seed := range []string{`{"version":1,"kind":"look"}`, `{"version":1,"kind":"clear","cards":["GPU-1"]}`, "null", "[[[["} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if req, err := decode(strings.NewReader(text)); err == nil {
			require.Equal(t, version, req.Version)
			require.NotEmpty(t, req.Kind)
		}
	})
}
