package manage

import (
	"strconv"
	"strings"
	"time"

	"gpusensor/cmd/internal/request"
	"gpusensor/cmd/internal/sge"
)

// raiseOwner also tells the job's host, through the job, whose end it is to wait for.
type raiseOwner struct {
	job     string
	tickets int
	awaits  []string
	done    bool
}

func (r *raiseOwner) carryOut(ge *sge.Cell, _ *Pass) error {
	_, err := ge.Run("qalter", "-ot", strconv.Itoa(r.tickets), "-ac", request.AwaitsName+"="+strings.Join(r.awaits, " "), r.job)
	r.done = err == nil
	return noChangeIfGone(err)
}

// requeueGuests has all of an owner's go in one call, or the first could start again before the last has gone.
type requeueGuests struct {
	guests         []leaver
	after          *raiseOwner
	tried, carried bool
}

type leaver struct {
	sge.Job
	note string
}

func (r *requeueGuests) carryOut(ge *sge.Cell, _ *Pass) error {
	if r.carried {
		return nil
	}
	if !r.after.done || r.tried {
		return errNoChange
	}
	r.tried = true
	var names []string
	for _, guest := range r.guests {
		if _, err := ge.Run("qalter", "-ac", requeuedName+"="+guest.note, guest.Number); unlessGone(err) != nil {
			return err
		}
		names = append(names, guest.Name())
	}
	for _, guest := range r.guests {
		guest.postpone(ge)
	}
	_, err := ge.Run("qmod", append([]string{"-f", "-rj"}, names...)...)
	r.carried = unlessGone(err) == nil
	return unlessGone(err)
}

// postpone keeps a guest from starting on another host while it still uses its notify time on this one.
// A cell may forbid that change, and the owner gets its cards all the same.
func (g leaver) postpone(ge *sge.Cell) {
	if details, _ := ge.Run("qstat", "-j", g.Number, "-xml"); sge.Notifies(details) {
		queue, _ := ge.Run("qconf", "-sq", g.Queue)
		const leeway = 5 * time.Second
		again := time.Now().Add(sge.ParseTime(sge.ParseObject(queue).Get("notify")) + leeway)
		_, _ = ge.Run("qalter", "-a", again.Format("200601021504.05"), g.Number)
	}
}

func noChangeIfGone(err error) error {
	if err != nil && unlessGone(err) == nil {
		return errNoChange
	}
	return err
}
