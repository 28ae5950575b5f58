package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gpusensor/cmd/internal/safefs"
)

const (
	maxRequest = 64 << 10
	// transferTime is what a client has to send its request, and again to take the reply.
	transferTime = 2 * time.Second

	// Connections at one time. Ordinary users cannot use up root's.
	maxForUser    = 8
	maxForUsers   = 64
	maxPrivileged = 512
)

// Call is a request for the goroutine that owns the sensor's state.
type Call struct {
	Request
	Arrived time.Time
	reply   chan Reply
}

// NewCall returns a call, and where its answer comes.
func NewCall(req Request, arrived time.Time) (Call, <-chan Reply) {
	reply := make(chan Reply, 1)
	return Call{req, arrived, reply}, reply
}

// Answer ends the call, and never waits.
func (c Call) Answer(r Reply) { c.reply <- r }

// Server answers Look by itself, from memory, and passes all else on.
type Server struct {
	Calls <-chan Call

	calls chan Call
	look  func() []byte
	admin atomic.Int64 // the user who may have jobs admitted

	// These belong to the caller of Listen and Close.
	run            safefs.Dir
	file, abstract *net.UnixListener
	fileInfo       os.FileInfo

	mu    sync.Mutex
	open  map[int]int // connections by user id
	users int         // those of ordinary users
}

// NewServer returns a server that does not listen yet. look returns an encoded Reply, and may be called from any goroutine.
func NewServer(look func() []byte) *Server {
	calls := make(chan Call)
	return &Server{Calls: calls, calls: calls, look: look, open: map[int]int{}}
}

// Admits lets the owner of execd's spool have jobs admitted.
func (s *Server) Admits(spool safefs.Dir) {
	if info, err := os.Stat(spool.Path); err == nil {
		if uid, _ := safefs.Owner(info); spool.Trust.Accepts(uid) {
			s.admin.Store(int64(uid))
		}
	}
}

// Listen takes both addresses of run_dir, or whichever it lacks, since the file can be removed at any time.
func (s *Server) Listen(run safefs.Dir) error {
	if run != s.run {
		s.Close()
		s.run = run
	}
	var abstractErr error
	if s.abstract == nil {
		s.abstract, abstractErr = s.listenAt(abstractName(run))
	}
	if err := s.listenOnFile(); err != nil && s.abstract == nil {
		return errors.Join(err, abstractErr)
	}
	return nil
}

func (s *Server) listenOnFile() error {
	if s.ownsFile() {
		return nil
	}
	if s.file != nil {
		_ = s.file.Close()
		s.file = nil
	}
	path := s.run.Join(fileName)
	if err := s.run.Make(); err != nil {
		return err
	}
	if other, err := dial(s.run.Trust, path); err == nil {
		return errors.Join(fmt.Errorf("another sensor listens on %s", path), other.Close())
	}
	err := s.run.Remove(fileName)
	if err == nil {
		s.file, err = s.listenAt(path)
	}
	if err == nil {
		err = s.run.Chmod(fileName, 0o666)
	}
	if err == nil {
		s.fileInfo, err = os.Lstat(path)
	}
	return err
}

func (s *Server) ownsFile() bool {
	info, err := os.Lstat(s.run.Join(fileName))
	return s.file != nil && err == nil && os.SameFile(info, s.fileInfo)
}

// Close stops listening.
func (s *Server) Close() {
	if s.ownsFile() {
		_ = s.run.Remove(fileName) // one that stays only refuses connections
	}
	for _, listener := range []*net.UnixListener{s.file, s.abstract} {
		if listener != nil {
			_ = listener.Close()
		}
	}
	s.file, s.abstract = nil, nil
}

func (s *Server) listenAt(address string) (*net.UnixListener, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: address, Net: "unix"})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // by then the name may be another sensor's
	go s.accept(listener)
	return listener, nil
}

func (s *Server) accept(listener *net.UnixListener) {
	for {
		conn, err := listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(retryTime) // for want of descriptors
			continue
		}
		uid, err := peer(conn)
		root := uid == 0 || uid == os.Geteuid()
		privileged := root || int64(uid) == s.admin.Load()
		if err != nil || !s.enter(uid, privileged) {
			_ = conn.Close()
			continue
		}
		go func() {
			defer s.leave(uid, privileged)
			defer conn.Close()
			s.serve(conn, func(kind Kind) bool { return root || privileged && kind == Admit })
		}()
	}
}

func (s *Server) enter(uid int, privileged bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open[uid] >= maxPrivileged || !privileged && (s.open[uid] >= maxForUser || s.users >= maxForUsers) {
		return false
	}
	s.open[uid]++
	if !privileged {
		s.users++
	}
	return true
}

func (s *Server) leave(uid int, privileged bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[uid]--
	if s.open[uid] == 0 {
		delete(s.open, uid)
	}
	if !privileged {
		s.users--
	}
}

func (s *Server) serve(conn net.Conn, allowed func(Kind) bool) {
	_ = conn.SetDeadline(time.Now().Add(transferTime))
	var reply []byte
	switch req, err := decode(conn); {
	case err != nil:
		reply = Encode(Reply{Error: err.Error()})
	case req.Kind == Look:
		reply = s.look()
	case !allowed(req.Kind):
		reply = Encode(Reply{Error: "only root may change anything", Denied: true})
	default:
		call, answer := NewCall(req, time.Now())
		s.calls <- call
		reply = Encode(<-answer)
	}
	_ = conn.SetDeadline(time.Now().Add(transferTime))
	_, _ = conn.Write(reply) // a client that has gone has no use for it
}

func decode(r io.Reader) (req Request, err error) {
	switch err := json.NewDecoder(io.LimitReader(r, maxRequest)).Decode(&req); {
	case err != nil:
		return req, fmt.Errorf("expected a JSON request of at most %d KiB: %w", maxRequest>>10, err)
	case req.Version != version:
		return req, fmt.Errorf("the sensor speaks version %d, not %d: restart it", version, req.Version)
	case !slices.Contains([]Kind{Look, Refresh, Clear, Pause, Admit}, req.Kind), req.Kind == Admit && req.Job == nil:
		return req, fmt.Errorf("the sensor does not know the request %.40q: restart it", req.Kind)
	}
	return req, nil
}

// Encode returns a reply as it is sent.
func Encode(r Reply) []byte {
	data, err := json.Marshal(r)
	if err != nil {
		return Encode(Reply{Error: err.Error()})
	}
	return append(data, '\n')
}
