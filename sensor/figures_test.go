package sensor_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"gpusensor/sensor"
	"gpusensor/sensor/sensortest"
)

func TestMemoryIsTheSizeThatTheCardIsSoldAs(t *testing.T) {
	for name, c := range map[string]struct {
		mib              uint64
		capability, bits int
		ecc              bool
		sold             float64
	}{
		"H100": {81559, 90, 5120, true, 80}, "H200": {143771, 90, 6144, true, 141}, "A100": {40960, 80, 5120, true, 40}, "A30": {24576, 80, 3072, true, 24},
		"L40S": {46068, 89, 384, true, 48}, "L40S with ECC off": {49140, 89, 384, false, 48}, "T4": {15360, 75, 256, true, 16}, "L4": {23034, 89, 192, true, 24},
		"RTX 4090": {24564, 89, 384, false, 24}, "RTX 2080 Ti": {11264, 75, 352, false, 11}, "RTX PRO 6000": {97887, 120, 512, true, 96},
		"K80 on an old driver": {11441, 37, 0, true, 12}, "V100 on an old driver": {32510, 70, 0, true, 32}, "P40 with ECC in the reserve": {24576, 61, 384, true, 24},
	} {
		card := sensor.Card{Device: sensortest.Spec(name, 0, c.capability, 1, 1, 1, c.bits)}
		card.Memory.Total, card.ECC = c.mib*sensor.Mebibyte, &c.ecc
		if c.bits == 0 {
			card.MemBusBits = nil
		}
		require.InDelta(t, c.sold, *card.Figures().Memory/sensor.Gibibyte, 0, name)
	}
}

func TestCapacityIsTheSameWhicheverCardHasFailed(t *testing.T) {
	capacity := func(r sensor.Reading) *sensor.Offer {
		return sensor.Decide(r, sensor.Claims{}, sensortest.Sharing, nil).Capacity
	}
	for name, fail := range map[string]func(*sensor.Reading){
		"a fault": func(r *sensor.Reading) { r.Devices[1].Health.RemapFailed = true },
		"lost": func(r *sensor.Reading) {
			r.Devices[1] = sensor.Device{Index: 1, Identity: r.Devices[1].Identity, Lost: "gone"}
		},
		"unknown to the driver": func(r *sensor.Reading) { r.Devices = r.Devices[:1] },
	} {
		r := sensortest.Reading("a100", "a100")
		fail(&r)
		require.Equal(t, capacity(sensortest.Reading("a100", "a100")), capacity(r), name)
	}
}
