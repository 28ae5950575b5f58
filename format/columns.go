package format

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// Columns aligns rows, which may end in empty cells. A row with no cells begins a new table.
type Columns struct{ text strings.Builder }

// Row adds one.
func (c *Columns) Row(cells ...string) { c.text.WriteString(strings.Join(cells, "\t") + "\n") }

// Write takes rows whose cells have tabs between them.
func (c *Columns) Write(text []byte) (int, error) { return c.text.Write(text) }

// Print writes the rows.
func (c *Columns) Print(w io.Writer) error {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	fmt.Fprint(columns, c.text.String())
	out, err := bufio.NewWriter(w), columns.Flush()
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintln(out, strings.TrimRight(line, " \n"))
	}
	return cmp.Or(err, out.Flush())
}
