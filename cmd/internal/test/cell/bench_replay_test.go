//go:build cluster && bench

package cell

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"gpusensor/cmd/internal/test/rig"

	"github.com/stretchr/testify/require"
)

var replaySeeds = flag.String("seeds", "1,2,3", "the seeds of the replayed backlogs, separated by commas")

// replayCard is a card of the replay's cell.
type replayCard struct {
	node  string
	index int
	model string
	bytes int64
}

// replayCards lists each host's cards weakest first.
func replayCards() (cards []replayCard) {
	add := func(node, model string, mebibytes int64, indices ...int) {
		for _, index := range indices {
			cards = append(cards, replayCard{node, index, model, mebibytes << 20})
		}
	}
	add("node1", "h100", 81559, 0, 1, 2, 3, 4, 5, 6, 7)
	add("node2", "a100", 40960, 0, 1, 2, 3)
	add("node3", "t4", 15360, 2)
	add("node3", "a100", 81920, 0, 1)
	add("node3", "l40s", 46068, 3)
	return cards
}

const (
	replayJobs = 420 // more than can run within replayTime
	replayTime = 150 * time.Second
)

func newReplayCell(t *testing.T, flush bool) *cell {
	c := newCell(t, "h100x8", "a100x2", "mixed")
	c.nodes["node2"].Change(`gpu 2-3 name="NVIDIA A100-SXM4-40GB" cc=80 cores=6912 sm_mhz=1410 mem_mhz=1215 bus_bits=5120 mib=40960 reserved=571`)
	c.scheduleByInterval()
	if flush {
		c.edit("scheduler", `s/^(flush_(submit|finish)_sec) .*/\1 1/`)
	}
	c.setupWith(rig.Binary, "share = true", "--assign")
	return c
}

// seededBacklog has the same mix for every seed. The seed picks the order, the lengths, the sizes and the models.
func seededBacklog(seed uint64) []backlogJob {
	random, cards := rand.New(rand.NewPCG(seed, 0)), replayCards()
	jobs := make([]backlogJob, replayJobs)
	for i := range jobs {
		j := &jobs[i]
		j.length = 6*time.Second + time.Duration(random.IntN(24_001))*time.Millisecond
		switch percent := 100 * i / len(jobs); {
		case percent < 13:
			j.request = "h_rt=600"
		case percent < 13+38:
			j.slice = (4 + random.Int64N(17)) << 30
			j.request = fmt.Sprintf("gpu_share=%dG", j.slice>>30)
		default:
			j.cards, j.request = 1, "gpu=1"
			choice := cards
			if percent >= 13+38+48 {
				j.cards, j.request = 2, "gpu=2"
				choice = cards[:12] // of the models that come in pairs
			}
			if i%3 == 0 {
				j.model = choice[random.IntN(len(choice))].model
				j.request += fmt.Sprintf(",gpu.%s=%d", j.model, j.cards)
			}
		}
	}
	random.Shuffle(len(jobs), func(a, b int) { jobs[a], jobs[b] = jobs[b], jobs[a] })
	return jobs
}

// placement is where and when a job ran. Times count from the first scheduling run.
type placement struct {
	backlogJob
	start time.Duration
	held  []replayCard
}

func (p placement) end() time.Duration { return p.start + p.length }

// bytesOf returns how much the job takes of a card that it holds.
func (j backlogJob) bytesOf(card replayCard) int64 {
	if j.slice > 0 {
		return j.slice
	}
	return card.bytes
}

// cardSeconds returns the work done before a moment. A slice counts as its part of the card that it got.
func cardSeconds(placements []placement, until time.Duration) (sum float64) {
	for _, p := range placements {
		for _, card := range p.held {
			sum += max(0, min(p.end(), until)-p.start).Seconds() * float64(p.bytesOf(card)) / float64(card.bytes)
		}
	}
	return sum
}

// simulateExactBooks schedules the jobs at the cell's interval, knowing what is free and starting them without delay.
// A job that does not fit is overtaken.
func simulateExactBooks(waiting []backlogJob) (placements []placement) {
	for now := time.Duration(0); now < replayTime; now += benchScheduleInterval {
		var passedOver []backlogJob
		for _, j := range waiting {
			if held, fits := firstFit(j, bytesTaken(placements, now)); fits {
				placements = append(placements, placement{j, now, held})
			} else {
				passedOver = append(passedOver, j)
			}
		}
		waiting = passedOver
	}
	return placements
}

func bytesTaken(placements []placement, now time.Duration) map[replayCard]int64 {
	taken := map[replayCard]int64{}
	for _, p := range placements {
		for _, card := range p.held {
			if p.end() > now {
				taken[card] += p.bytesOf(card)
			}
		}
	}
	return taken
}

// firstFit takes the first host that can serve the job. There a slice gets the fullest shared card
// that holds it, and otherwise a job gets the weakest free cards.
func firstFit(j backlogJob, taken map[replayCard]int64) (held []replayCard, fits bool) {
	if j.cards == 0 && j.slice == 0 {
		return nil, true
	}
	room := func(card replayCard) int64 { return card.bytes - taken[card] }
	for _, node := range []string{"node1", "node2", "node3"} {
		suitable := slices.DeleteFunc(replayCards(), func(card replayCard) bool {
			return card.node != node || j.model != "" && card.model != j.model || room(card) < j.bytesOf(card)
		})
		shared := slices.DeleteFunc(slices.Clone(suitable), func(card replayCard) bool { return taken[card] == 0 })
		if len(shared) > 0 {
			return []replayCard{slices.MinFunc(shared, func(a, b replayCard) int { return int(room(a) - room(b)) })}, true
		}
		if n := max(j.cards, 1); len(suitable) >= n {
			return suitable[:n], true
		}
	}
	return nil, false
}

// checkedPlacements fails unless each job started at most once, on what it asked for, and no card was over-promised.
// device returns a card's name in CUDA_VISIBLE_DEVICES.
func checkedPlacements(t *testing.T, ledger []ledgerEntry, jobs []backlogJob, origin time.Time, device func(replayCard) string) []placement {
	t.Helper()
	cards, taken := replayCards(), map[replayCard]int64{}
	placements := make([]placement, len(jobs))
	for _, e := range ledger {
		p := &placements[e.job-1]
		if !e.started {
			for _, card := range p.held {
				taken[card] -= p.bytesOf(card)
			}
			continue
		}
		require.Zero(t, p.length, "job %d ran twice", e.job)
		*p = placement{backlogJob: jobs[e.job-1], start: e.at.Sub(origin)}
		what := fmt.Sprintf("job %d (%s) on %s", e.job, p.request, e.node)
		if p.slice > 0 {
			require.Len(t, e.devices, 1, what)
		} else {
			require.Len(t, e.devices, p.cards, what)
		}
		for _, name := range e.devices {
			at := slices.IndexFunc(cards, func(card replayCard) bool { return card.node == e.node && device(card) == name })
			require.NotEqual(t, -1, at, "%s got the unknown card %s", what, name)
			card := cards[at]
			p.held = append(p.held, card)
			taken[card] += p.bytesOf(card)
			require.LessOrEqual(t, taken[card], card.bytes, "%s over-promises card %d", what, card.index)
			require.Contains(t, []string{"", card.model}, p.model, what)
		}
	}
	return placements
}

// replayed is what came of one backlog.
type replayed struct {
	placements []placement
	requeues   int
	reasons    string
}

// TestBenchReplay takes one scheduler and setting at a time, since the hosts of all its cells share this machine's cores.
func TestBenchReplay(t *testing.T) {
	for _, who := range []struct {
		name, target string
		replay       func(t *testing.T, flush bool, jobs []backlogJob) replayed
		flush        bool
	}{
		{"gpusensor", " (targets 2 and 0.92)", replayInCell, false}, {"gpusensor-flush", " (targets 2 and 0.97)", replayInCell, true},
		{"slurm", "", replayInSlurm, false}, {"slurm-flush", "", replayInSlurm, true},
	} {
		t.Run(who.name, func(t *testing.T) {
			for word := range strings.SplitSeq(*replaySeeds, ",") {
				seed, err := strconv.ParseUint(word, 10, 64)
				require.NoError(t, err, "-seeds")
				t.Run("seed"+word, func(t *testing.T) {
					jobs := seededBacklog(seed)
					r := who.replay(t, who.flush, jobs)
					gpuJobs := len(slices.DeleteFunc(slices.Clone(r.placements), func(p placement) bool { return len(p.held) == 0 }))
					t.Logf("%s: %.1f requeues for each 100 of %d GPU jobs; work %.3f of exact books%s%s", t.Name(), 100*float64(r.requeues)/float64(gpuJobs), gpuJobs,
						cardSeconds(r.placements, replayTime)/cardSeconds(simulateExactBooks(jobs), replayTime), who.target, r.reasons)
				})
			}
		})
	}
}

var bursts sync.Mutex

// outlast releases a backlog and returns when its time is up. It keeps the first runs of several cells
// apart, since together they would start hundreds of jobs on one machine.
func outlast(release func() (origin time.Time)) time.Time {
	origin := func() time.Time {
		bursts.Lock()
		defer bursts.Unlock()
		defer time.Sleep(2 * benchScheduleInterval)
		return release()
	}()
	time.Sleep(time.Until(origin.Add(replayTime)))
	return origin
}

func replayInCell(t *testing.T, flush bool, jobs []backlogJob) (r replayed) {
	c := newReplayCell(t, flush)
	c.manageEvery(time.Minute)
	origin := outlast(func() time.Time { return c.releaseBacklog(jobs).began })
	r.placements = checkedPlacements(t, c.ledger(), jobs, origin, func(card replayCard) string { return uuid(card.index) })
	r.requeues, r.reasons = c.requeues()
	c.requireNoQueueInError()
	return r
}
