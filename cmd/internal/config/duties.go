package config

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"
)

// IdleAction is what manage does about a job that leaves its cards idle.
type IdleAction string

// The values of idle_action.
const (
	IdleNone IdleAction = "none"
	IdleWarn IdleAction = "warn"
	IdleEnd  IdleAction = "end"
)

// Duties are the settings of manage.
type Duties struct {
	FairShare   time.Duration // the half-life of past use; 0 is off
	GuestQueues []string
	IdleAction  IdleAction
	IdleGrace   time.Duration
	IdleExempt  []string
}

// GiveTickets reports whether a duty is on that orders jobs.
func (d Duties) GiveTickets() bool { return d.FairShare > 0 || len(d.GuestQueues) > 0 }

// WatchIdle reports whether idle cards are acted on.
func (d Duties) WatchIdle() bool { return d.IdleAction == IdleWarn || d.IdleAction == IdleEnd }

// Any reports whether one of those is on that the site must ask for.
func (d Duties) Any() bool { return d.GiveTickets() || d.WatchIdle() }

var (
	queueName  = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.+-]*$`)
	exemptName = regexp.MustCompile(`^@?[^\s@,*?-][^\s@,*?]*$`)
)

func (d *Duties) set(key string, v value) error {
	const year = 366 * 24 * time.Hour
	switch key {
	case "fair_share":
		if v.kind == unstable.String && (v.text == "" || strings.EqualFold(v.text, "off")) {
			d.FairShare = 0
			return nil
		}
		return keep(&d.FairShare)(v.duration(time.Second, year))
	case "guest_queues":
		return keep(&d.GuestQueues)(list(v, func(v value) (string, error) {
			return v.matching(queueName.MatchString, "a queue's name, with no host or pattern")
		}))
	case "idle_action":
		action, err := v.oneOf(string(IdleNone), string(IdleWarn), string(IdleEnd))
		return keep(&d.IdleAction)(IdleAction(action), err)
	case "idle_grace":
		return keep(&d.IdleGrace)(v.duration(time.Second, year))
	case "idle_exempt":
		return keep(&d.IdleExempt)(list(v, func(v value) (string, error) {
			return v.matching(exemptName.MatchString, "a user, an @access list, a project or a queue")
		}))
	}
	return errUnknown
}

// Price is that of one card for an hour, in millionths of the site's currency.
type Price int64

var priceText = regexp.MustCompile(`^([0-9]{1,9})(?:\.([0-9]{1,6}))?$`)

func (v value) price() (Price, error) {
	parts := priceText.FindStringSubmatch(v.text)
	if parts == nil {
		return 0, v.wanted("a price such as 2.40, with a point and at most six decimals")
	}
	millionths, err := strconv.ParseInt(parts[1]+(parts[2] + "000000")[:6], 10, 64)
	return Price(millionths), err
}
