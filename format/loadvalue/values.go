package loadvalue

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpusensor/format/internal/render"
	"gpusensor/sensor"
	"gpusensor/sensor/alloc"
)

// Grid Engine's types.
const (
	integer  = "INT"
	double   = "DOUBLE"
	memory   = "MEMORY"
	restring = "RESTRING"
	cstring  = "CSTRING"
)

// value describes a load value. At most one of its readers is set; they return "" for unknown.
type value struct {
	name, kind, relop string
	unit, meaning     string
	consumable        bool
	always            bool // in every report, so fit for formulas and thresholds

	host func(*sensor.Snapshot) string
	card func(*sensor.Card) string // the name holds N
	// offer reads what is on offer now for a report, and the host's capacity for complex_values.
	offer func(*sensor.Offer) string
	// counts is the same for a value whose name ends in a <word>.
	counts func(*sensor.Offer) map[string]int
	// fixed, beside host, gives a value for complex_values that any report can only make stricter. qsub -w e goes by that alone.
	fixed func(*sensor.Snapshot) string
	// unknown is sent in place of nothing by a host that may have cards. execd can lose for good a value that goes and comes back.
	unknown string
	book    func(*alloc.Book) string
}

func (v value) internal() bool { return Internal(v.name) }

// Names in the table that stand for others.
const (
	countName   = "gpu"
	modelName   = "gpu.<model>"
	profileName = "gpu_mig.<profile>"
)

// PerSlotName is the count of cards that is booked for each slot, and so on each host of a parallel job.
const PerSlotName = "gpu_per_slot"

// CUDAName is the newest CUDA that a host's driver runs.
const CUDAName = "gpu_cuda"

// ShareName is the consumable by which a job asks for a slice by its size.
const ShareName = "gpu_share"

// No host reports these. qmaster keeps a host's orders in the first, and the lock on changing them in the second.
const (
	DrainName = "gpu_drain"
	LockName  = "gpu_drain_lock"
)

func offerCount(o *sensor.Offer) string { return strconv.Itoa(o.Cards) }
func shareTotal(o *sensor.Offer) string { return strconv.FormatUint(o.ShareTotal, 10) }

func cardCount(s *sensor.Snapshot) string { return strconv.Itoa(len(s.Cards)) }
func zero(*sensor.Snapshot) string        { return "0" }

// zeroIfMeasured leaves out a host whose cards are all in MIG mode, which would pass for idle.
func zeroIfMeasured(s *sensor.Snapshot) string {
	if s.Capacity.Cards == 0 {
		return ""
	}
	return "0"
}

// anyCUDA leaves the limit to the report, which follows the driver.
func anyCUDA(*sensor.Snapshot) string { return "99" }

func hasCards(s *sensor.Snapshot) string { return strconv.Itoa(min(1, len(s.Cards))) }

var values = []value{
	{
		name: countName, kind: integer, relop: "<=", consumable: true, always: true, offer: offerCount,
		unit: "cards", meaning: "Whole cards, not MIG ones. It counts all of them while each is `free`, `job` or `shared`, and otherwise the `free` and `shared` ones. The `consumable` setting renames it.",
	},
	{
		name: PerSlotName, kind: double, relop: "<=", consumable: true, offer: offerCount,
		unit: "cards", meaning: "The same cards, asked for by the slot. Left out with `consumable = \"\"`.",
	},
	{
		name: modelName, kind: integer, relop: "<=", consumable: true, counts: func(o *sensor.Offer) map[string]int { return o.ByModel },
		unit: "cards", meaning: "The offer's cards of that model. On a mixed host, all of them while each is `free` or booked under this name, else the `free` ones.",
	},
	{
		name: profileName, kind: integer, relop: "<=", consumable: true, counts: func(o *sensor.Offer) map[string]int { return o.ByProfile },
		unit: "instances", meaning: "The MIG instances of that profile: all of them while each is `free` or granted, else those that are `free` or were taken by size. A `+` in a profile is written `_`.",
	},
	{
		name: ShareName, kind: memory, relop: "<=", consumable: true, always: true, offer: shareTotal,
		unit: "bytes", meaning: "The memory of all MIG instances and, with `share`, of all cards; 0 while no slice can be had. The [quota](../policies.md#quotas) holds each job to what fits.",
	},
	{
		name: "gpu_total", kind: integer, relop: "<=", always: true, host: cardCount, fixed: cardCount,
		unit: "cards", meaning: "All cards, failed and missing ones too.",
	},
	{
		name: "gpu_free", kind: integer, relop: "<=", always: true,
		host:  func(s *sensor.Snapshot) string { return strconv.Itoa(s.Count(sensor.Free)) },
		fixed: func(s *sensor.Snapshot) string { return offerCount(s.Capacity) },
		unit:  "cards", meaning: "Cards that are `free`.",
	},
	{
		name: "gpu_host", kind: integer, relop: "<=", always: true, host: hasCards, fixed: hasCards,
		meaning: "1 if the host has cards, else 0.",
	},
	{
		name: "gpu_failed", kind: integer, relop: ">=", always: true, fixed: zero,
		host: func(s *sensor.Snapshot) string { return strconv.Itoa(s.Count(sensor.Failed)) },
		unit: "cards", meaning: "Cards that are `failed`.",
	},
	{
		name: "gpu_idle", kind: integer, relop: ">=", fixed: zero, host: func(s *sensor.Snapshot) string { return render.Whole(render.IdleCards(s)) },
		unit: "cards", meaning: "Cards on which every job has been [idle](records.md#idle-cards) for `idle_after`.",
	},
	{
		name: "gpu_status", kind: restring, relop: "==", always: true,
		host:    func(s *sensor.Snapshot) string { return string(s.Status) },
		meaning: "`ok`, `degraded`, `no_gpu`, `no_driver`, `driver_mismatch`, `hung`, `crashed`, `starting`, `paused` or `bad_config`.",
	},
	{
		name: "gpu_util", kind: double, relop: ">=", fixed: zeroIfMeasured,
		host: meanOf(func(c *sensor.Card) *float64 { return c.Util }),
		unit: "%", meaning: "Time in which a kernel ran, over `window`; the mean of the cards that report it.",
	},
	{
		name: "gpu_mem_util", kind: double, relop: ">=", fixed: zeroIfMeasured,
		host: meanOf(func(c *sensor.Card) *float64 { return c.MemUtil }),
		unit: "%", meaning: "Time in which memory was read or written, likewise.",
	},
	{
		name: "gpu_mem_free", kind: memory, relop: "<=",
		offer: func(o *sensor.Offer) string { return render.Decimal(o.FreeMemory) },
		unit:  "bytes", meaning: "The most free memory on one working card.",
	},
	{
		name: "gpu_model", kind: cstring, relop: "==",
		offer:   func(o *sensor.Offer) string { return joinWithin(o.Models, "+") },
		meaning: "The offer's models, sorted and joined by `+`. A request matches in any letter case.",
	},
	{
		name: "gpu_mem", kind: memory, relop: "<=",
		offer: func(o *sensor.Offer) string { return render.Decimal(o.Memory) },
		unit:  "bytes", meaning: "The offer's largest memory, as the card is sold: rounded up to a whole GiB, with the sixteenth that ECC takes of GDDR5 and GDDR6.",
	},
	{
		name: "gpu_cc", kind: double, relop: "<=",
		offer:   func(o *sensor.Offer) string { return render.OneDecimal(o.Capability) },
		meaning: "The offer's highest compute capability.",
	},
	{
		name: "gpu_tflops", kind: double, relop: "<=",
		offer: func(o *sensor.Offer) string { return render.OneDecimal(o.TFlops) },
		unit:  "TFLOPS", meaning: "The offer's highest FP32 estimate: 2 x cores x top clock.",
	},
	{
		name: "gpu_mem_bw", kind: double, relop: "<=",
		offer: func(o *sensor.Offer) string { return render.OneDecimal(o.Bandwidth) },
		unit:  "GB/s", meaning: "The offer's highest memory bandwidth.",
	},
	{
		name: "gpu_score", kind: double, relop: "<=", always: true,
		offer: func(o *sensor.Offer) string {
			if o.Score == nil {
				return "0"
			}
			return render.Decimal(o.Score)
		},
		meaning: "The offer's most powerful card, 0 if none: the site's `[score]`, else the square root of TFLOPS (of the kind in `score_by`) x GB/s, else the compute capability. Always under 5000.",
	},
	{
		name: CUDAName, kind: double, relop: "<=", host: cudaLevel, fixed: anyCUDA, unknown: "0",
		meaning: "The newest CUDA that the driver runs. A minor version above 9 reads as 9.",
	},
	{
		name: "gpu_driver", kind: restring, relop: "==", unknown: None,
		host:    func(s *sensor.Snapshot) string { return render.Word(s.Driver.Version) },
		meaning: "The driver's version.",
	},
	{
		name: KeptName, kind: restring, relop: "==", host: func(s *sensor.Snapshot) string { return cmp.Or(render.Word(s.Offer.KeptFor), None) },
		meaning: "The job for which the host [lets its cards run empty](../policies.md#reservations), or `none`.",
	},
	{
		name: CapacityName, kind: restring, relop: "==", unknown: None,
		meaning: "The `complex_values` that suit the host's cards, failed ones too, joined by `;`. `setup` and `doctor` read it. Under classic spooling it has `:` for `=`, as has every value: qmaster could not read that sign back.",
	},
	{
		name: CardsName, kind: restring, relop: "==", host: describeCards, unknown: None,
		meaning: "What each card is, and its MIG instances. `cluster`, `why` and the JSV read it.",
	},
	{
		name: DrainName, kind: "STRING", relop: "==",
		meaning: "Never reported, and not requestable. [`drain --host`](../runbooks.md#take-a-card-out-of-service) keeps its orders in it.",
	},
	{
		name: LockName, kind: "STRING", relop: "==",
		meaning: "Likewise. The host `global` has it for the moment in which an order is stored.",
	},
	{name: KeepName, kind: "STRING", relop: "==", meaning: "Likewise. In it [`manage`](../policies.md#reservations) tells a host to keep its cards."},

	{name: "gpu.N.model", kind: restring, relop: "==", card: func(c *sensor.Card) string { return c.Model }, meaning: "The card's model."},
	{name: "gpu.N.uuid", kind: restring, relop: "==", card: func(c *sensor.Card) string { return render.Word(c.UUID) }, meaning: "Its UUID."},
	{name: "gpu.N.state", kind: restring, relop: "==", card: func(c *sensor.Card) string { return string(c.State) }, meaning: "Its state."},
	{name: "gpu.N.reason", kind: restring, relop: "==", card: withheldBecause, meaning: "Why it is `failed`, `drained` or `busy`, in up to 100 characters, or `none`."},
	{name: "gpu.N.job", kind: restring, relop: "==", card: tenantWords(func(t sensor.Tenant) string { return t.Job }), meaning: "The jobs that hold it or run on it, such as `12.1`, joined by `+`, or `none`."},
	{name: "gpu.N.user", kind: restring, relop: "==", card: tenantWords(func(t sensor.Tenant) string { return t.Owner }), meaning: "Their owners, likewise."},
	{name: "gpu.N.idle", kind: integer, relop: ">=", card: idleSeconds, unit: "seconds", meaning: "How long it has been idle. It is 0 unless the card counts in `gpu_idle`."},
	{name: "gpu.N.mig", kind: restring, relop: "==", card: freeInstances, meaning: "Its MIG instances, as `1g.10gb:5/7` for five free of seven, joined by `+`."},
	{name: "gpu.N.room", kind: memory, relop: "<=", card: room, unit: "bytes", meaning: "What a new share may take of it. Left out unless it can be shared."},
	{name: "gpu.N.util", kind: double, relop: ">=", card: func(c *sensor.Card) string { return render.OneDecimal(c.Util) }, unit: "%", meaning: "Time in which a kernel ran, over `window`."},
	{name: "gpu.N.mem_util", kind: double, relop: ">=", card: func(c *sensor.Card) string { return render.OneDecimal(c.MemUtil) }, unit: "%", meaning: "Time in which memory was read or written."},
	{name: "gpu.N.temp", kind: double, relop: ">=", card: func(c *sensor.Card) string { return render.Whole(c.Celsius) }, unit: "Celsius", meaning: "Temperature."},
	{name: "gpu.N.power", kind: double, relop: ">=", card: func(c *sensor.Card) string { return render.OneDecimal(render.Watts(c)) }, unit: "W", meaning: "Power draw."},
	{name: "gpu.N.procs", kind: integer, relop: ">=", card: func(c *sensor.Card) string { return render.Whole(render.ComputeProcesses(c)) }, meaning: "Compute processes."},
	{name: "gpu.N.mem_total", kind: memory, relop: "<=", card: render.MemTotal, unit: "bytes", meaning: "Memory."},
	{name: "gpu.N.mem_free", kind: memory, relop: "<=", card: render.MemFree, unit: "bytes", meaning: "Free memory."},
	{name: "gpu.N.mem_used", kind: memory, relop: ">=", card: render.MemUsed, unit: "bytes", meaning: "Used memory without the driver's reserve. Left out on drivers that do not tell the two apart, such as 470."},
}

func meanOf(read func(*sensor.Card) *float64) func(*sensor.Snapshot) string {
	return func(s *sensor.Snapshot) string { return render.OneDecimal(s.Mean(read)) }
}

// cudaLevel compares rightly as a DOUBLE, where 12.10 would be less than 12.9.
func cudaLevel(s *sensor.Snapshot) string {
	if s.Driver.CUDA == nil {
		return ""
	}
	return strconv.Itoa(*s.Driver.CUDA/1000) + "." + strconv.Itoa(min(9, *s.Driver.CUDA%1000/10))
}

// family returns the name of a value that ends in a <word>, without that.
func family(name string) string {
	prefix, _, _ := strings.Cut(name, "<")
	return prefix
}

// eachCount yields the names and values that a value with counts stands for, sorted.
func (v value) eachCount(o *sensor.Offer, yield func(name, text string)) {
	counts := v.counts(o)
	for _, word := range slices.Sorted(maps.Keys(counts)) {
		name := family(v.name) + word
		if v.internal() {
			name = BookProfile(word)
		}
		yield(name, strconv.Itoa(counts[word]))
	}
}
