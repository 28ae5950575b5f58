package sensor

import (
	"cmp"
	"fmt"
	"slices"
)

const (
	// strayBytes is above the contexts that OpenGL and Vulkan open on each card that they find, and below any that is drawn in.
	strayBytes = 64 * Mebibyte
	// workingPercent is more utilisation than a desktop causes.
	workingPercent = 50
	mpsServer      = "nvidia-cuda-mps-server"
	// firstUserID is where Linux begins to number people's accounts.
	firstUserID = 1000
)

// DefaultIgnored returns the programs that a card has on it without being in use.
func DefaultIgnored() []string {
	return []string{"Xorg", "Xwayland", "gnome-shell", "kwin_wayland", mpsServer}
}

// SystemAccount reports whether a user id is root's or a daemon's.
func SystemAccount(uid *int) bool { return uid != nil && *uid < firstUserID }

// blocks reports whether a process has the only context of a card in exclusive mode. An MPS server has that on behalf of jobs.
func (p *Process) blocks(c *Card) bool {
	return c.inMode(modeExclusive) && (!p.Graphics || p.AlsoComputes) && p.Name != mpsServer
}

// works reports whether a card has been busy for most of the window, and has not stopped since the last reading.
func (c *Card) works() bool {
	if c.Util == nil || *c.Util < workingPercent {
		return false
	}
	return c.Recent == nil || *cmp.Or(mean(c.Recent.Core), c.Util) >= workingPercent
}

// exempt reports whether a process may hold any amount: it is a daemon that the site has named. A name alone is anyone's to take.
func (p *Process) exempt() bool {
	return p.Ignored && p.Job == "" && !p.Stray && SystemAccount(p.UID) && !slices.Contains(DefaultIgnored(), p.Name)
}

// crowding says why the processes that may stand by on a unit are more than a desktop, if they are.
func (o occupancy) crowding(u Unit, bystanders []*Process, alone bool) string {
	var largest *Process
	var held uint64
	sized := true
	for _, p := range bystanders {
		held, sized = held+p.size(), sized && p.Bytes != nil
		if largest == nil || p.size() > largest.size() {
			largest = p
		}
	}
	if largest == nil {
		return ""
	}
	switch {
	case alone && u.card.works():
		return largest.unentitled() + ", and the card is at work"
	case sized:
	case u.Memory != nil && !u.card.SystemMemory:
		held += u.unlistedBytes()
	case slices.ContainsFunc(bystanders, func(p *Process) bool { return !p.Ignored }):
		return largest.unentitled() + ", and the driver does not say how much it holds"
	}
	if held < o.policy.DesktopMemory {
		return ""
	}
	return fmt.Sprintf("%s, and such graphics clients and ignored programs hold %d MiB, more than desktop_memory allows", largest.unentitled(), held/Mebibyte)
}
