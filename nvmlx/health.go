package nvmlx

import (
	"cmp"
	"encoding/binary"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpusensor/sensor"
)

// readSlowFigures reads what seldom changes, or changes only with an event.
func (c *card) readSlowFigures() {
	h, health := c.handle, &c.kept.Health
	eccCount := func(kind nvml.MemoryErrorType) *uint64 {
		return get(c.caller, "nvmlDeviceGetTotalEccErrors", func() (uint64, nvml.Return) { return h.GetTotalEccErrors(kind, nvml.VOLATILE_ECC) })
	}
	c.ifSupported("fan", func() { c.kept.FanPercent = getInt(c.caller, "nvmlDeviceGetFanSpeed", h.GetFanSpeed) })
	c.ifSupported("compute mode", func() {
		c.kept.ComputeMode = cmp.Or(getInt(c.caller, "nvmlDeviceGetComputeMode", h.GetComputeMode), c.kept.ComputeMode)
	})
	c.ifSupported("corrected errors", func() { health.CorrectedECC = eccCount(nvml.MEMORY_ERROR_TYPE_CORRECTED) })
	c.ifSupported("uncorrected errors", func() { health.UncorrectedECC = eccCount(nvml.MEMORY_ERROR_TYPE_UNCORRECTED) })
	c.ifSupported("remapped rows", func() {
		c.do("nvmlDeviceGetRemappedRows", func() nvml.Return {
			_, _, pending, failed, ret := h.GetRemappedRows()
			if ret == nvml.SUCCESS {
				health.RemapPending, health.RemapFailed = pending, failed
			}
			return ret
		})
	})
	c.ifSupported("retired pages", func() {
		if pending := get(c.caller, "nvmlDeviceGetRetiredPagesPendingStatus", h.GetRetiredPagesPendingStatus); pending != nil {
			health.RetirePending = *pending == nvml.FEATURE_ENABLED
		}
	})
	c.ifSupported("SRAM errors", func() {
		if status := get(c.caller, "nvmlDeviceGetSramEccErrorStatus", h.GetSramEccErrorStatus); status != nil {
			health.SRAMThreshold = status.BThresholdExceeded != 0
		}
	})
	c.ifSupported("recovery action", c.readRecoveryAction)
	c.ifSupported("clock reasons", func() {
		reasons := get(c.caller, "nvmlDeviceGetCurrentClocksEventReasons", h.GetCurrentClocksEventReasons)
		if reasons == nil {
			reasons = get(c.caller, "nvmlDeviceGetCurrentClocksThrottleReasons", h.GetCurrentClocksThrottleReasons)
		}
		health.ClockReasons = *cmp.Or(reasons, new(uint64))
	})
}

func (c *card) unanswered() sensor.Unanswered {
	return sensor.Unanswered{
		Remap: c.support["remapped rows"] == failing, SRAM: c.support["SRAM errors"] == failing,
		Recovery: c.support["recovery action"] == failing, Fabric: c.support["fabric"] == failing,
	}
}

func (c *card) readRecoveryAction() {
	fields := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
	if !c.do("nvmlDeviceGetFieldValues", func() nvml.Return { return c.handle.GetFieldValues(fields) }) {
		return
	}
	c.last = nvml.Return(fields[0].NvmlReturn)
	if c.last == nvml.SUCCESS {
		c.kept.Health.Recovery = int(binary.NativeEndian.Uint32(fields[0].Value[:]))
	}
}

// readFabric is for every reading, since no event tells of a change.
func (c *card) readFabric() {
	c.ifSupported("fabric", func() {
		var state uint8
		var status uint32
		if info := get(c.caller, "nvmlDeviceGetGpuFabricInfoV", c.handle.GetGpuFabricInfoV().V2); info != nil {
			state, status = info.State, info.Status
		} else if info := get(c.caller, "nvmlDeviceGetGpuFabricInfo", c.handle.GetGpuFabricInfo); info != nil {
			state, status = info.State, info.Status
		} else {
			return
		}
		switch fabric := &c.kept.Health.Fabric; {
		case state == nvml.GPU_FABRIC_STATE_NOT_STARTED:
			*fabric = sensor.FabricNotStarted
		case state == nvml.GPU_FABRIC_STATE_IN_PROGRESS:
			*fabric = sensor.FabricInProgress
		case state != nvml.GPU_FABRIC_STATE_COMPLETED:
			*fabric = ""
		case nvml.Return(status) == nvml.SUCCESS:
			*fabric = sensor.FabricCompleted
		default:
			*fabric = sensor.FabricFailed
		}
	})
}
