// Package request says what a job's hard requests mean for the cards of one host.
package request

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
	"gpusensor/sensor/alloc"
)

const (
	// mostCards only keeps absurd numbers from overflowing.
	mostCards = 1 << 16
	// tolerance lets .333 for each of 3 slots be one card.
	tolerance = 0.01 + 1e-9
)

// InvalidError is a request that no host could ever meet.
type InvalidError struct{ Cause error }

func (e InvalidError) Error() string { return e.Cause.Error() }
func (e InvalidError) Unwrap() error { return e.Cause }

// Invalid reports whether err says that a request makes no sense.
func Invalid(err error) bool {
	_, invalid := errors.AsType[InvalidError](err)
	return invalid
}

// Request is what a job wants of this host's GPUs.
type Request struct {
	alloc.Need
	Text  string   // the part of the job's requests that it comes from
	Kinds []string // those of them that say which kind of card will do

	byScope map[sge.Scope]int // cards
}

// IsCount reports whether a complex counts whole cards of any model.
func IsCount(name string, names loadvalue.Options) bool {
	definition, _ := loadvalue.Lookup(name, names.Consumable)
	return name == names.Consumable || name == loadvalue.PerSlotName && names.Consumable != "" || definition.Consumable && definition.Legacy && slices.Contains(names.Legacy, "soge")
}

// IsWay reports whether a complex is one by which a job gets a card or a slice.
func IsWay(name string, names loadvalue.Options) bool {
	_, isProfile := loadvalue.ProfileIn(name)
	return isProfile || name == loadvalue.ShareName || IsCount(name, names)
}

// On is Interpret for a host's cards. The scheduler has judged a request for a value that the site sets
// by hand there, and it has a say only if it suits enough of the cards too.
func On(s *sensor.Snapshot, job Job, settings config.Settings) (Request, error) {
	if len(settings.Report.Omit) == 0 {
		return Interpret(job, settings, s.Offer)
	}
	whole, _ := Interpret(job, settings, s.Offer) // only its count matters here
	job.Resources = slices.DeleteFunc(slices.Clone(job.Resources), func(res sge.Resource) bool {
		var alone Request
		isKind, err := alone.addKind(res)
		return isKind && slices.Contains(settings.Report.Omit, res.Name) && (err != nil || len(s.Select(alone.Suits)) < max(whole.Cards, 1))
	})
	return Interpret(job, settings, s.Offer)
}

// Interpret reads a job's hard requests. The offer tells which models and profiles the host has.
func Interpret(job Job, settings config.Settings, host sensor.Offer) (Request, error) {
	r := Request{byScope: map[sge.Scope]int{}}
	job.Parts = job.Parts || settings.Policy.Share
	var texts []string
	for _, res := range sge.OnHost(job.Resources, job.Slots, job.Remote) {
		ours, err := r.add(res, job, settings.Report, host)
		if err != nil {
			return r, InvalidError{err}
		}
		if ours {
			texts = append(texts, res.String())
		}
	}
	r.Text = strings.Join(texts, ",")
	if err := r.check(settings.Report.Consumable, host, job.Remote); err != nil {
		return r, InvalidError{fmt.Errorf("the job asks for %s: %w", r.Text, err)}
	}
	return r, nil
}

// add takes in one resource, and reports whether it was about GPUs.
func (r *Request) add(res sge.Resource, job Job, names loadvalue.Options, host sensor.Offer) (bool, error) {
	amount := res.Amount(job.Slots, job.Remote)
	model, isModel := loadvalue.ModelIn(res.Name)
	profile, isProfile := loadvalue.ProfileIn(res.Name)
	_, hasModel := host.ByModel[model]
	_, hasProfile := host.ByProfile[profile]
	switch {
	case amount == 0:
	case res.Name == loadvalue.ShareName:
		return true, r.addShare(res, amount)
	case IsCount(res.Name, names):
		return true, r.addCards(res, amount, job, res.Name == loadvalue.PerSlotName && res.Name != names.Consumable)
	case res.Consumable == 0:
	case res.Default && !hasModel && !hasProfile: // a default is debited only where there is something to debit
	case isProfile:
		return true, r.addInstances(res, profile, amount)
	case isModel && hasModel, loadvalue.SurelyModel(res.Name): // any other may be a complex of the site's
		return true, r.addModel(res, model, amount, job.Parts)
	}
	return r.addKind(res)
}

func wholeNumber(amount float64) (int, bool) {
	n := math.Round(amount)
	return int(n), math.Abs(amount-n) <= tolerance && n >= 1 && n <= mostCards
}

func notWhole(res sge.Resource) error {
	return fmt.Errorf("%s is not a whole number of cards (for part of one, ask for gpu_share=SIZE)", res)
}

func (r *Request) addShare(res sge.Resource, amount float64) error {
	if sane := amount > 0 && amount < 1<<62; !sane {
		return fmt.Errorf("%s is not a size", res)
	}
	r.ShareBytes = uint64(math.Ceil(amount))
	return nil
}

// addCards adds up the cards of the script and of the tasks. Two counts for the same part of a job mean the same cards.
func (r *Request) addCards(res sge.Resource, amount float64, job Job, perSlotCount bool) error {
	r.Counted += amount
	cards, whole := wholeNumber(amount)
	switch {
	case whole:
	case amount > 0 && amount < 1 && job.Parts && !perSlotCount:
		r.Part = max(r.Part, amount)
		return nil
	// The scheduler decides how many slots a host gets, so a job cannot see to it that they come to whole cards.
	case amount > 0 && amount <= mostCards && (perSlotCount || res.PerSlot() && job.Spread):
		cards = int(math.Ceil(amount))
	default:
		return notWhole(res)
	}
	r.byScope[res.Scope] = max(r.byScope[res.Scope], cards)
	r.Cards = max(r.byScope[sge.GlobalScope], r.byScope[sge.MasterScope]+r.byScope[sge.SlaveScope])
	return nil
}

func (r *Request) addInstances(res sge.Resource, profile string, amount float64) error {
	n, whole := wholeNumber(amount)
	if !whole {
		return fmt.Errorf("%s is not a whole number of MIG instances", res)
	}
	r.Instances = with(r.Instances, profile, n)
	return nil
}

func (r *Request) addModel(res sge.Resource, model string, amount float64, parts bool) error {
	n, whole := wholeNumber(amount)
	if part := parts && amount > 0 && amount < 1; !whole && !part {
		return notWhole(res)
	}
	r.Booked, r.Kinds = with(r.Booked, model, max(n, 1)), append(r.Kinds, res.String())
	return nil
}

func with(counts map[string]int, name string, n int) map[string]int {
	if counts == nil {
		counts = map[string]int{}
	}
	counts[name] = n
	return counts
}

func (r *Request) check(consumable string, host sensor.Offer, remote bool) error {
	booked, installed := 0, false
	for model, n := range r.Booked {
		_, known := host.ByModel[model]
		booked, installed = booked+n, installed || known
	}
	cards := r.Cards > 0 || r.Part > 0
	switch {
	case cards && r.ShareBytes > 0:
		return fmt.Errorf("that is both %s and gpu_share: ask for whole cards or for a slice", consumable)
	case r.Cards > 0 && r.Part > 0:
		return errors.New("that is both whole cards and a part of one")
	case len(r.Instances) > 0 && (cards || r.ShareBytes > 0 || booked > 0):
		return errors.New("gpu_mig goes with no other count or size")
	case r.Cards > 0 && booked > r.Cards:
		return fmt.Errorf("that is %d cards by model, but %s=%d in all", booked, consumable, r.Cards)
	case r.Cards == 0 && !r.Empty() && booked > 1:
		return fmt.Errorf("that is %d cards by model, but a slice lies on one", booked)
	case r.Empty() && installed && consumable != "" && !remote:
		return fmt.Errorf("that books cards by model, but would get none: add %s=%d", consumable, booked)
	}
	return nil
}
