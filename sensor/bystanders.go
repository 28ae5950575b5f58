package sensor

import (
	"fmt"
	"slices"
)

const (
	// strayBytes is above the contexts that OpenGL and Vulkan open on each card that they find, and below any that is drawn in.
	strayBytes = 64 * Mebibyte
	// firstUserID is where Linux begins to number people's accounts.
	firstUserID = 1000
)

// DefaultIgnored returns the programs that a card has on it without being in use.
func DefaultIgnored() []string {
	return []string{"Xorg", "Xwayland", "gnome-shell", "kwin_wayland", "nvidia-cuda-mps-server"}
}

// SystemAccount reports whether a user id is root's or a daemon's.
func SystemAccount(uid *int) bool { return uid != nil && *uid < firstUserID }

// onlyDraws reports whether a process leaves the card to a job. In exclusive mode, one that also computes has its only context.
func (p *Process) onlyDraws(c *Card) bool {
	return p.Graphics && (!p.AlsoComputes || !c.inMode(modeExclusive))
}

// exempt reports whether a process may hold any amount: it is a daemon that the site has named. A name alone is anyone's to take.
func (p *Process) exempt() bool {
	return p.Ignored && p.Job == "" && !p.Stray && SystemAccount(p.UID) && !slices.Contains(DefaultIgnored(), p.Name)
}

// crowding says why the processes that may stand by on a unit are more than a desktop, if they are.
func (o occupancy) crowding(u Unit, bystanders []*Process) string {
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
