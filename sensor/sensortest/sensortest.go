// Package sensortest makes readings and claims for the tests of pure rules.
package sensortest

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"gpusensor/sensor"
)

// GiB is in bytes.
const GiB = 1 << 30

// Noon is the time of each reading. Sharing is Policy with share on.
var (
	Noon    = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	Policy  = sensor.Policy{IdleMemory: GiB / 2, MaxShares: 3, FatalXids: []int{79}}
	Sharing = sensor.Policy{IdleMemory: GiB / 2, MaxShares: 3, FatalXids: []int{79}, Share: true}
)

// Kinds are the cards that Reading knows.
var Kinds = map[string]sensor.Device{
	"t4":   Spec("Tesla T4", 15, 75, 2560, 1590, 5001, 256),
	"a10":  Spec("NVIDIA A10", 22, 86, 9216, 1695, 6251, 384),
	"v100": Spec("Tesla V100-SXM2-32GB", 32, 70, 5120, 1530, 877, 4096),
	"a100": Spec("NVIDIA A100-SXM4-40GB", 40, 80, 6912, 1410, 1215, 5120),
	"big":  Spec("NVIDIA A100-SXM4-80GB", 80, 80, 6912, 1410, 1593, 5120),
	"l40s": Spec("NVIDIA L40S", 45, 89, 18176, 2520, 9001, 384),
}

// Spec returns an idle card of so many GiB. A capability of 75 is 7.5.
func Spec(name string, size uint64, capability, cores, clock, memClock, bits int) sensor.Device {
	cc := sensor.Capability{Major: capability / 10, Minor: capability % 10}
	return sensor.Device{
		Identity: sensor.Identity{Name: name}, Spec: sensor.Spec{Capability: &cc, Cores: &cores, MaxClockMHz: &clock, MaxMemClockMHz: &memClock, MemBusBits: &bits},
		Usage: sensor.Usage{Listed: true, Memory: &sensor.Memory{Total: size * GiB, Free: size * GiB, Used: new(uint64(0))}},
	}
}

// Reading has a card of each named kind, whose UUIDs are "0", "1" and so on.
func Reading(names ...string) sensor.Reading {
	r := sensor.Reading{Time: Noon, Driver: sensor.Driver{Status: sensor.OK}}
	for i, name := range names {
		d := Kinds[name]
		d.Index, d.UUID, d.BusID = i, fmt.Sprint(i), fmt.Sprintf("0000:%02x:00.0", i)
		r.Devices, r.Bus = append(r.Devices, d), append(r.Bus, sensor.BusCard{BusID: d.BusID, NUMA: new(i / 4)})
	}
	return r
}

// WithInstances gives a card instances of 16 GiB, whose UUIDs are "CARD/0" and so on.
func WithInstances(r sensor.Reading, card int, profiles ...string) sensor.Reading {
	d := &r.Devices[card]
	d.MIG = true
	for i, profile := range profiles {
		usage := sensor.Usage{Memory: &sensor.Memory{Total: 16 * GiB, Free: 16 * GiB}}
		d.Instances = append(d.Instances, sensor.Instance{UUID: fmt.Sprint(card, "/", i), Profile: profile, Usage: usage})
	}
	return r
}

// Granted returns a job whose processes have the group gid.
func Granted(id string, gid uint32, g sensor.Grant) sensor.Job {
	return sensor.Job{ID: id, Groups: []uint32{gid}, Grant: &g}
}

// Holding has a job for each grant.
func Holding(grants ...sensor.Grant) (c sensor.Claims) {
	for i, g := range grants {
		c.Jobs = append(c.Jobs, Granted(fmt.Sprint(i, ".1"), uint32(100+i), g))
	}
	return c
}

// CardsOf returns a grant of whole cards or instances.
func CardsOf(booked map[string]int, uuids ...string) sensor.Grant {
	return sensor.Grant{Devices: uuids, Booked: booked}
}

// Seeded runs a property on the same cases each time, unless -rapid.seed gives others.
func Seeded(t *testing.T, property func(*rapid.T)) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		require.NoError(t, flag.Set("rapid.seed", "1"))
	}
	rapid.Check(t, property)
}
