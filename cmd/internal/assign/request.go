package assign

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"gpusensor/cmd/internal/config"
	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/socket"
	"gpusensor/format"
	"gpusensor/sensor"
)

const (
	// mostCards only keeps absurd numbers from overflowing.
	mostCards = 1 << 16
	// tolerance lets .333 for each of 3 slots be one card.
	tolerance = 0.01 + 1e-9
)

// nonsense is a request that no host could ever meet.
type nonsense struct{ error }

func (n nonsense) Unwrap() error { return n.error }

// Hopeless reports whether err says that a request makes no sense.
func Hopeless(err error) bool {
	_, hopeless := errors.AsType[nonsense](err)
	return hopeless
}

// Wish is a job's request for GPUs on this host.
type Wish struct {
	sensor.Request
	Text string // the part of the job's requests that it comes from
	kind []string
	// consumable is the name for SGE_HGR_, if that is ours to set.
	consumable string
	info       sensor.JobInfo
	ids        gridengine.Map // that the scheduler has granted on this host
	takenIDs   gridengine.Map
	byScope    map[gridengine.Scope]int // cards
}

// Rank orders the wishes that come together, so that one which any card would meet takes none that another needs.
func (w Wish) Rank() int {
	switch {
	case len(w.ids) > 0:
		return 0
	case w.Cards == 0 && len(w.Instances) == 0:
		return 2
	case w.Cards > 0 && len(w.kind) == 0:
		return 1
	}
	return 0
}

// IsCount reports whether a complex counts whole cards of any model.
func IsCount(name string, names format.Options) bool {
	definition, _ := format.Lookup(name, names.Consumable)
	return name == names.Consumable || name == format.PerSlotName && names.Consumable != "" || definition.Consumable && definition.Legacy && slices.Contains(names.Legacy, "soge")
}

// Interpret turns a job's hard requests into a wish. The offer tells which models and profiles the host has.
func Interpret(a socket.Applicant, settings config.Settings, host sensor.Offer) (Wish, error) {
	w := Wish{info: a.Info, ids: a.IDs, takenIDs: a.TakenIDs, byScope: map[gridengine.Scope]int{}}
	// The scheduler's own value can have another host's ids, or that of a card which has failed.
	if !a.HasHGR || len(a.IDs) > 0 {
		w.consumable = settings.Report.Consumable
	}
	var texts []string
	for _, res := range gridengine.OnHost(a.Resources, a.Slots, a.Remote) {
		ours, err := w.count(res, a, settings, host)
		if !ours && err == nil {
			ours, err = w.describe(res)
		}
		if err != nil {
			return w, nonsense{err}
		}
		if ours {
			texts = append(texts, res.String())
		}
	}
	w.Text = strings.Join(texts, ",")
	if err := w.check(settings.Report.Consumable, host, a.Remote); err != nil {
		return w, nonsense{fmt.Errorf("the job asks for %s: %w", w.Text, err)}
	}
	return w, nil
}

// count takes in a consumable, and reports whether it was one of ours.
func (w *Wish) count(res gridengine.Resource, a socket.Applicant, settings config.Settings, host sensor.Offer) (bool, error) {
	amount := res.Amount(a.Slots, a.Remote)
	model, isModel := format.ModelIn(res.Name)
	profile, isProfile := format.ProfileIn(res.Name)
	_, hasModel := host.ByModel[model]
	_, hasProfile := host.ByProfile[profile]
	ours := isProfile || isModel && hasModel || format.SurelyModel(res.Name)
	n := math.Round(amount)
	whole := math.Abs(amount-n) <= tolerance && n >= 1 && n <= mostCards
	part := !whole && amount > 0 && amount < 1 && settings.Policy.Share
	count := sensor.MainCount
	if res.Name == format.PerSlotName && res.Name != settings.Report.Consumable {
		count, part = sensor.SlotCount, false
	}
	// The scheduler decides how many slots a host gets, so a job cannot see to it that they come to whole cards.
	roundUp := (count == sensor.SlotCount || res.PerSlot() && a.Spread) && amount > 0 && amount <= mostCards

	switch counts := IsCount(res.Name, settings.Report); {
	case amount == 0:
		return false, nil
	case res.Name == format.ShareName:
		if sane := amount > 0 && amount < 1<<62; !sane {
			return true, fmt.Errorf("%s is not a size", res)
		}
		w.ShareBytes = uint64(math.Ceil(amount))
	case counts && whole:
		w.take(int(n), count, res.Scope)
	case counts && part:
		w.Part = max(w.Part, amount)
	case counts && roundUp:
		w.take(int(math.Ceil(amount)), sensor.Inexact, res.Scope)
	case !counts && (res.Consumable == 0 || !ours):
		return false, nil // it may be some complex of the site's
	case !counts && res.Default && !hasModel && !hasProfile:
		return false, nil // a default is debited only where there is something to debit
	case isProfile && whole:
		w.Instances = with(w.Instances, profile, int(n))
	case isProfile:
		return true, fmt.Errorf("%s is not a whole number of MIG instances", res)
	case whole || part:
		w.Booked, w.kind = with(w.Booked, model, max(int(n), 1)), append(w.kind, res.String())
	default:
		return true, fmt.Errorf("%s is not a whole number of cards (for part of one, ask for gpu_share=SIZE)", res)
	}
	return true, nil
}

// take adds up the cards of the script and of the tasks. Two counts for the same part of a job mean the same cards.
func (w *Wish) take(cards int, count sensor.Count, scope gridengine.Scope) {
	if w.Cards > 0 && w.Count != count {
		count = sensor.Inexact
	}
	w.byScope[scope] = max(w.byScope[scope], cards)
	w.Cards, w.Count = max(w.byScope[gridengine.GlobalScope], w.byScope[gridengine.MasterScope]+w.byScope[gridengine.SlaveScope]), count
}

func with(counts map[string]int, name string, n int) map[string]int {
	if counts == nil {
		counts = map[string]int{}
	}
	counts[name] = n
	return counts
}

func (w *Wish) figures() map[string]**float64 {
	return map[string]**float64{
		"gpu_mem": &w.Least.Memory, "gpu_mem_free": &w.Least.FreeMemory, "gpu_cc": &w.Least.Capability,
		"gpu_tflops": &w.Least.TFlops, "gpu_mem_bw": &w.Least.Bandwidth, "gpu_score": &w.Least.Score,
	}
}

// Figure returns the one of a card's figures that a complex asks for, and whether it asks for any.
func Figure(name string, of sensor.Figures) (figure *float64, isFigure bool) {
	w := Wish{Request: sensor.Request{Least: of}}
	if field := w.figures()[name]; field != nil {
		return *field, true
	}
	return nil, false
}

// KindNames returns the complexes that say which kind of card will do.
func KindNames() []string { return append(slices.Sorted(maps.Keys(new(Wish).figures())), "gpu_model") }

// describe takes in what says which kind of card will do, and reports whether the resource was that.
func (w *Wish) describe(res gridengine.Resource) (bool, error) {
	figure := w.figures()[res.Name]
	switch {
	case res.Name == "gpu_model":
		if res.IgnoresCase() {
			res.Text = strings.ToLower(res.Text)
		}
		var err error
		if w.Accepts, err = gridengine.ParsePattern(res.Text); err != nil {
			return true, fmt.Errorf("gpu_model: %w", err)
		}
	case figure != nil && res.Number > 0:
		*figure = &res.Number
	default:
		return false, nil
	}
	w.kind = append(w.kind, res.String())
	return true, nil
}

func (w *Wish) check(consumable string, host sensor.Offer, remote bool) error {
	booked, installed := 0, false
	for model, n := range w.Booked {
		_, known := host.ByModel[model]
		booked, installed = booked+n, installed || known
	}
	cards := w.Cards > 0 || w.Part > 0
	switch {
	case cards && w.ShareBytes > 0:
		return fmt.Errorf("that is both %s and gpu_share: ask for whole cards or for a slice", consumable)
	case w.Cards > 0 && w.Part > 0:
		return errors.New("that is both whole cards and a part of one")
	case len(w.Instances) > 0 && (cards || w.ShareBytes > 0 || booked > 0):
		return errors.New("gpu_mig goes with no other count or size")
	case w.Cards > 0 && booked > w.Cards:
		return fmt.Errorf("that is %d cards by model, but %s=%d in all", booked, consumable, w.Cards)
	case w.Cards == 0 && !w.Empty() && booked > 1:
		return fmt.Errorf("that is %d cards by model, but a slice lies on one", booked)
	case w.Empty() && installed && consumable != "" && !remote:
		return fmt.Errorf("that books cards by model, but would get none: add %s=%d", consumable, booked)
	}
	return nil
}
