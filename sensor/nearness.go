package sensor

// Nearness says how two cards are joined: one of the levels, with NVLink added if they have that.
type Nearness uint8

// The levels, from nvmlDeviceGetTopologyCommonAncestor, and the flag, from nvmlDeviceGetP2PStatus.
const (
	Apart Nearness = iota // or not known
	OneHostBridge
	SeveralSwitches
	OneSwitch
	OneBoard
	NVLink Nearness = 8
)
