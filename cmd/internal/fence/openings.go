package fence

import (
	"errors"

	"gpusensor/cmd/internal/sge/spool"
)

// Openings returns the devices that a grant lets a job open.
func Openings(g spool.Grant) (open []Opening, err error) {
	for _, place := range g.Places {
		if place.Minor == nil {
			return nil, errors.New("the driver does not give a card's minor number, which the fence needs")
		}
		open = append(open, Opening{Minor: *place.Minor, Instance: place.Instance})
	}
	return open, nil
}
