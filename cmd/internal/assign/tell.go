package assign

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"gpusensor/cmd/internal/socket"
	"gpusensor/format"
	"gpusensor/sensor"
)

// remarks returns what the job's owner will not expect.
func (c *client) remarks(a socket.Applicant) (remarks []string) {
	consumable := c.settings.Report.Consumable
	here, _ := Interpret(a, c.settings, sensor.Offer{})
	a.Remote = true
	elsewhere, _ := Interpret(a, c.settings, sensor.Offer{})
	switch {
	case consumable == "":
	case here.Empty() && len(here.kind) > 0:
		remarks = append(remarks, fmt.Sprintf("the job gets no GPU: it asks for %s, but not for %s=N or gpu_share=SIZE", strings.Join(here.kind, ","), consumable))
	case a.Spread && !here.Empty() && elsewhere.Empty():
		remarks = append(remarks, fmt.Sprintf("%s is for this host alone, so the job's tasks on other hosts get no GPU: ask for %s=N instead", here.Text, format.PerSlotName))
	}
	if ids, _ := c.task.Submitted(idsName); !slices.Contains([]string{"", "index", "uuid"}, strings.ToLower(ids)) {
		remarks = append(remarks, fmt.Sprintf("%s=%.20q is ignored: it can be index or uuid", idsName, ids))
	}
	return remarks
}

// tell adds the remarks to a batch job's error file, if it can.
func (c *client) tell(a socket.Applicant) {
	text := ""
	for _, remark := range c.remarks(a) {
		text += "gpusensor: " + format.Printable(remark) + "\n"
	}
	if text == "" {
		return
	}
	if file := c.task.ErrorFile(); file != nil {
		_ = appendTo(*file, text, os.O_CREATE) // a remark is no reason to hold up a job
	}
}
