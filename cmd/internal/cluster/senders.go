package cluster

import (
	"gpusensor/cmd/internal/meter"
	"gpusensor/cmd/internal/records"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format/loadvalue"
)

// Senders returns the hosts that have GPUs. Only on an admin host can it tell which of them say that their records wait.
func Senders(cell *sge.Cell) (senders []records.Sender, err error) {
	out, err := cell.Run("qhost", "-F", "gpu_status,gpu_total", "-xml")
	if err != nil {
		return nil, err
	}
	hosts, err := Read(out)
	var names []string
	for _, h := range hosts {
		if cards, _ := h.Number("gpu_total"); cards > 0 {
			senders, names = append(senders, records.Sender{Host: h.Name}), append(names, h.Name)
			if h.Status == Silent {
				senders[len(senders)-1].Trouble = "its sensor does not report"
			}
		}
	}
	details, _ := cell.ExecHosts(names)
	for i, h := range details {
		switch status := h.Load.Text(loadvalue.RecordsName); status {
		case "", meter.Arriving:
		case meter.Off:
			senders[i].Trouble = `it has records_dir = "off"`
		default:
			senders[i].Trouble = "records wait on the host: " + status
		}
	}
	return senders, err
}
