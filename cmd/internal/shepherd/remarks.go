package shepherd

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"gpusensor/cmd/internal/request"
	"gpusensor/format"
	"gpusensor/format/loadvalue"
	"gpusensor/sensor"
)

// remarks returns what the job's owner will not expect.
func (c *client) remarks(a request.Job) (remarks []string) {
	consumable := c.settings.Report.Consumable
	here, _ := request.Interpret(a, c.settings, sensor.Offer{})
	a.Remote = true
	elsewhere, _ := request.Interpret(a, c.settings, sensor.Offer{})
	switch {
	case consumable == "":
	case here.Empty() && len(here.Kinds) > 0:
		remarks = append(remarks, fmt.Sprintf("the job gets no GPU: it asks for %s, but not for %s=N or gpu_share=SIZE", strings.Join(here.Kinds, ","), consumable))
	case a.Spread && !here.Empty() && elsewhere.Empty():
		remarks = append(remarks, fmt.Sprintf("%s is for this host alone, so the job's tasks on other hosts get no GPU: ask for %s=N instead", here.Text, loadvalue.PerSlotName))
	}
	if ids, _ := c.task.Submitted(idsName); !slices.Contains([]string{"", "index", "uuid"}, strings.ToLower(ids)) {
		remarks = append(remarks, fmt.Sprintf("%s=%.20q is ignored: it can be index or uuid", idsName, ids))
	}
	return remarks
}

// writeRemarks adds the remarks to a batch job's error file, if it can.
func (c *client) writeRemarks(a request.Job) {
	text := ""
	for _, remark := range c.remarks(a) {
		text += "gpusensor: " + format.Printable(remark) + "\n"
	}
	if text == "" {
		return
	}
	if file := c.task.ErrorFile(); file != nil {
		_ = file.Append(text, os.O_CREATE) // a remark is no reason to hold up a job
	}
}
