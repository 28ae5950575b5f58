package nvmlx

import (
	"cmp"
	"encoding/binary"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/sensor"
)

func (c *card) readHealth(health *sensor.Health) {
	h := c.handle
	eccCount := func(kind nvml.MemoryErrorType) *uint64 {
		return get(c.caller, "nvmlDeviceGetTotalEccErrors", func() (uint64, nvml.Return) { return h.GetTotalEccErrors(kind, nvml.VOLATILE_ECC) })
	}
	health.CorrectedECC = eccCount(nvml.MEMORY_ERROR_TYPE_CORRECTED)
	health.UncorrectedECC = eccCount(nvml.MEMORY_ERROR_TYPE_UNCORRECTED)
	c.do("nvmlDeviceGetRemappedRows", func() nvml.Return {
		_, _, pending, failed, ret := h.GetRemappedRows()
		if ret == nvml.SUCCESS {
			health.RemapPending, health.RemapFailed = pending, failed
		}
		return ret
	})
	if pending := get(c.caller, "nvmlDeviceGetRetiredPagesPendingStatus", h.GetRetiredPagesPendingStatus); pending != nil {
		health.RetirePending = *pending == nvml.FEATURE_ENABLED
	}
	fields := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
	if c.do("nvmlDeviceGetFieldValues", func() nvml.Return { return h.GetFieldValues(fields) }) &&
		nvml.Return(fields[0].NvmlReturn) == nvml.SUCCESS {
		health.Recovery = int(binary.NativeEndian.Uint32(fields[0].Value[:]))
	}
	reasons := get(c.caller, "nvmlDeviceGetCurrentClocksEventReasons", h.GetCurrentClocksEventReasons)
	if reasons == nil {
		reasons = get(c.caller, "nvmlDeviceGetCurrentClocksThrottleReasons", h.GetCurrentClocksThrottleReasons)
	}
	health.ClockReasons = *cmp.Or(reasons, new(uint64))
}
