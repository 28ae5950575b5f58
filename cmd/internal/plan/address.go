package plan

import (
	"cmp"
	"maps"
	"slices"
)

// Kind is the sort of place that an address names.
type Kind string

// The kinds.
const (
	KindFile      Kind = "file"      // Key is a path in the common directory
	KindComplex   Kind = "complex"   // Key is its name
	KindHost      Kind = "host"      // Key is a name in the host's complex_values
	KindQuota     Kind = "quota"     // Key is the name of a resource quota set
	KindConf      Kind = "conf"      // Object is a host or "global"; with no Key, whether the configuration exists
	KindQueue     Kind = "queue"     // Object is queue@host
	KindScheduler Kind = "scheduler" // Key is a parameter
	KindRequest   Kind = "request"   // a line in sge_request
	KindCron      Kind = "cron"      // Key is the path of a file on the host Object
)

// Kinds is in the order in which each may depend on the ones before.
var Kinds = []Kind{KindFile, KindComplex, KindHost, KindQuota, KindConf, KindQueue, KindScheduler, KindRequest, KindCron}

const global = "global"

// Address is a place in a cell's configuration.
type Address struct {
	Kind   Kind   `json:"kind"`
	Object string `json:"object,omitempty"`
	Key    string `json:"key,omitempty"`
}

// FileAt returns the address of a file in the common directory.
func FileAt(name string) Address { return Address{KindFile, "", name} }

// ComplexAt returns that of a complex.
func ComplexAt(name string) Address { return Address{KindComplex, "", name} }

// HostAt returns that of one of a host's complex_values.
func HostAt(host, name string) Address { return Address{KindHost, host, name} }

// ConfAt returns that of a parameter in a configuration.
func ConfAt(conf, key string) Address { return Address{KindConf, conf, key} }

func quotaAt(set string) Address { return Address{KindQuota, "", set} }

func schedulerAt(key string) Address { return Address{KindScheduler, "", key} }

// Values holds what is, or is to be, at each address. "" is nothing.
type Values map[Address]string

// Addresses returns them in the order of Kinds.
func (v Values) Addresses() []Address {
	return slices.SortedFunc(maps.Keys(v), func(a, b Address) int {
		return cmp.Or(slices.Index(Kinds, a.Kind)-slices.Index(Kinds, b.Kind), cmp.Compare(a.Object, b.Object), cmp.Compare(a.Key, b.Key))
	})
}

// Removes reports whether nothing is to be at an address.
func (v Values) Removes(a Address) bool {
	value, planned := v[a]
	return planned && value == ""
}
