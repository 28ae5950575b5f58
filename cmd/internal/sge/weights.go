package sge

// Weights are those of the scheduler's parameters that decide what a job's tickets are worth.
type Weights struct {
	Ticket, Urgency float64
	Pool            float64 // the tickets that the share tree and the functional policy give out
}

// TicketWeight is the name of Weights.Ticket.
const TicketWeight = "weight_ticket"

// ReadWeights takes a function that returns a parameter.
func ReadWeights(parameter func(name string) string) Weights {
	number := func(name string) float64 {
		x, _ := ParseNumber(parameter(name)) // one that a fork lacks is 0
		return x
	}
	return Weights{number(TicketWeight), number("weight_urgency"), number("weight_tickets_share") + number("weight_tickets_functional")}
}
