package sensor

import "time"

// MaxCards is the most cards that a host may have.
const MaxCards = 256

// Status is the condition of a host's GPUs as a whole.
type Status string

// The values of gpu_status.
const (
	OK             Status = "ok"
	Degraded       Status = "degraded"
	NoGPU          Status = "no_gpu"
	NoDriver       Status = "no_driver"
	DriverMismatch Status = "driver_mismatch"
	Hung           Status = "hung"
	Crashed        Status = "crashed"
	Starting       Status = "starting"
	Paused         Status = "paused"
	BadConfig      Status = "bad_config"
)

// Reading is what the driver and the PCI bus said at one time.
type Reading struct {
	Time    time.Time // when the first card was asked
	Driver  Driver
	Bus     []BusCard `json:",omitempty"`
	Devices []Device  `json:",omitempty"`
	// Xids holds the events since the last reading, by UUID. They come even if the driver then hangs.
	Xids    map[string][]int `json:",omitempty"`
	Logged  []LoggedXid      `json:",omitempty"` // all that the kernel has logged since boot
	Warning string           `json:",omitempty"` // about the host, such as why the bus could not be scanned
}

// Driver says whether NVML answered, and which release did.
type Driver struct {
	Status  Status // OK, or what kept the reading from being taken
	Reason  string `json:",omitempty"`
	Denied  bool   `json:",omitempty"` // this user may not use the driver
	Version string `json:",omitempty"` // nvmlSystemGetDriverVersion
	CUDA    *int   `json:",omitempty"` // nvmlSystemGetCudaDriverVersion: 12040 is 12.4

	UVMError        string        `json:",omitempty"` // why /dev/nvidia-uvm does not open
	NoFabricManager bool          `json:",omitempty"` // the host has NVSwitches of its own, and their daemon does not run
	SlowStart       time.Duration `json:",omitempty"` // how long the reader took to start, if that was more than the timeout
}

// Down reports whether the driver is absent, mismatched, hung or crashing.
func (d Driver) Down() bool {
	return d.Status != OK && d.Status != Starting && d.Status != Paused && !d.Denied
}

// BusCard is an NVIDIA display or 3D controller in sysfs.
type BusCard struct {
	BusID   string
	Foreign bool `json:",omitempty"` // a virtual function, or bound to a driver other than NVIDIA's
	NUMA    *int `json:",omitempty"`
}

// Identity is what stays known of a card when the driver no longer answers for it.
type Identity struct {
	UUID  string `json:",omitempty"` // nvmlDeviceGetUUID
	BusID string `json:",omitempty"` // nvmlDeviceGetPciInfo, in sysfs form: 0000:3b:00.0
	Name  string `json:",omitempty"` // nvmlDeviceGetName
	MIG   bool   `json:",omitempty"` // nvmlDeviceGetMigMode
}

// Key returns the best lasting name of a card: its UUID, else its bus id.
func (id Identity) Key() string {
	if id.UUID != "" {
		return id.UUID
	}
	return id.BusID
}

// Device is one card as NVML describes it.
type Device struct {
	Index int
	Identity
	Lost   string `json:",omitempty"` // why the card cannot be read
	Denied bool   `json:",omitempty"` // this user may not open the card

	Spec `json:"Spec,omitzero"`

	Usage
	Activity    *Activity `json:",omitempty"` // since the last reading; Windows.Apply turns it into the next four
	Util        *float64  `json:",omitempty"` // % of the window in which a kernel ran
	MemUtil     *float64  `json:",omitempty"` // % of the window in which memory was read or written
	BusySeconds float64   `json:"-"`          // kernel time since the last reading
	Recent      *Activity `json:"-"`          // what is new in the window

	Celsius     *int    `json:",omitempty"` // nvmlDeviceGetTemperatureV, else nvmlDeviceGetTemperature
	Milliwatts  *int    `json:",omitempty"` // nvmlDeviceGetPowerUsage
	Millijoules *uint64 `json:",omitempty"` // nvmlDeviceGetTotalEnergyConsumption, since the driver was loaded
	FanPercent  *int    `json:",omitempty"` // nvmlDeviceGetFanSpeed
	ClockMHz    *int    `json:",omitempty"` // nvmlDeviceGetClockInfo, graphics
	ComputeMode *int    `json:",omitempty"` // nvmlDeviceGetComputeMode
	Persistent  bool    `json:",omitempty"` // nvmlDeviceGetPersistenceMode; only where the start may have been slow

	Health    Health     `json:",omitzero"`
	Instances []Instance `json:",omitempty"`
	Nearness  []Nearness `json:",omitempty"` // of each other card, by its index
}

// Spec is what seldom or never changes while the driver is loaded.
type Spec struct {
	Capability     *Capability `json:",omitempty"` // nvmlDeviceGetCudaComputeCapability
	Cores          *int        `json:",omitempty"` // nvmlDeviceGetNumGpuCores
	MaxClockMHz    *int        `json:",omitempty"` // nvmlDeviceGetMaxClockInfo, SM
	MaxMemClockMHz *int        `json:",omitempty"` // nvmlDeviceGetMaxClockInfo, memory
	MemBusBits     *int        `json:",omitempty"` // nvmlDeviceGetMemoryBusWidth
	Minor          *int        `json:",omitempty"` // nvmlDeviceGetMinorNumber
	ECC            *bool       `json:",omitempty"` // nvmlDeviceGetEccMode
	Display        *bool       `json:",omitempty"` // nvmlDeviceGetDisplayActive
	SystemMemory   bool        `json:",omitempty"` // the operating system manages the card's memory
}

// Capability is a CUDA compute capability.
type Capability struct{ Major, Minor int }

// Usage is what occupies a card or a MIG instance.
type Usage struct {
	Memory       *Memory   `json:",omitempty"`
	Processes    []Process `json:",omitempty"`
	Listed       bool      `json:",omitempty"` // the driver gave its list of compute processes
	ListFailed   bool      `json:",omitempty"` // one of its lists gave an error, so Processes may lack some
	MemoryFailed bool      `json:",omitempty"` // an error has left Memory, or its Used, unknown
}

// Memory is in bytes, from nvmlDeviceGetMemoryInfo_v2, else nvmlDeviceGetMemoryInfo.
type Memory struct {
	Total, Free uint64
	Used        *uint64 `json:",omitempty"` // without the driver's reserve, which old drivers do not tell apart
}

// InUse returns Used where the driver gives it, and else all that is not free.
func (m Memory) InUse() uint64 {
	if m.Used != nil {
		return *m.Used
	}
	return m.NotFree()
}

// NotFree returns the used memory with the driver's reserve.
func (m Memory) NotFree() uint64 { return m.Total - min(m.Free, m.Total) }

// Process is a client of a card, from NVML's compute, MPS and graphics lists and from /proc.
type Process struct {
	PID          int
	Graphics     bool     `json:",omitempty"` // in the graphics list
	AlsoComputes bool     `json:",omitempty"` // in that and another
	Bytes        *uint64  `json:",omitempty"`
	Util         *float64 `json:",omitempty"` // % since the last reading, from nvmlDeviceGetProcessUtilization; only beside other processes
	MemUtil      *float64 `json:",omitempty"`
	Name         string   `json:",omitempty"` // base name of argv[0]
	UID          *int     `json:",omitempty"`
	Groups       []uint32 `json:",omitempty"`
	Scope        string   `json:",omitempty"` // systemd's, as SLICE/SCOPE
	Fence        string   `json:",omitempty"` // the name of its cgroup, if that is gpusensor's
	Parents      []int    `json:",omitempty"` // its ancestors, the nearest first
	Job          string   `json:",omitempty"` // set by Decide, or by the reader where ancestry tells it
	Ignored      bool     `json:",omitempty"` // set by Decide
	Stray        bool     `json:",omitempty"` // set by Decide: a job's empty graphics context on a card that it does not use, which counts as no job's
}

// Health holds the driver's fault indicators. One that a card lacks reads as no fault.
type Health struct {
	CorrectedECC   *uint64    `json:",omitempty"` // nvmlDeviceGetTotalEccErrors, volatile
	UncorrectedECC *uint64    `json:",omitempty"`
	RemapFailed    bool       `json:",omitempty"` // nvmlDeviceGetRemappedRows
	RemapPending   bool       `json:",omitempty"`
	RetirePending  bool       `json:",omitempty"` // nvmlDeviceGetRetiredPagesPendingStatus
	Recovery       int        `json:",omitempty"` // NVML_FI_DEV_GET_GPU_RECOVERY_ACTION
	ClockReasons   uint64     `json:",omitempty"` // nvmlDeviceGetCurrentClocksEventReasons
	SRAMThreshold  bool       `json:",omitempty"` // nvmlDeviceGetSramEccErrorStatus
	Fabric         Fabric     `json:",omitempty"` // nvmlDeviceGetGpuFabricInfoV, else nvmlDeviceGetGpuFabricInfo
	Unanswered     Unanswered `json:",omitzero"`
}

// Unanswered marks the indicators for which a reader has had nothing but errors.
type Unanswered struct{ Remap, Recovery, SRAM, Fabric bool }

// Fabric is how far the fabric manager has come with a card behind an NVSwitch. CUDA fails until it has completed.
type Fabric string

// The states of a card that has a fabric.
const (
	FabricNotStarted Fabric = "not started"
	FabricInProgress Fabric = "in progress"
	FabricCompleted  Fabric = "completed"
	FabricFailed     Fabric = "failed"
)

// Instance is a MIG GPU instance. Its largest compute instance lends the UUID, the profile and the SMs.
type Instance struct {
	UUID    string
	ID      int    // nvmlDeviceGetGpuInstanceId
	Profile string // such as 1g.10gb
	SMs     *int   `json:",omitempty"` // nvmlDeviceGetAttributes
	Usage
	Standing // set by Decide
}
