package format

import (
	"bufio"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"
)

const (
	gutter       = "  "
	foldedMargin = "    "
	// A terminal that claims fewer than leastWidth columns does not know its size.
	leastWidth = 20
	usualWidth = 80
)

// Width returns the columns of a terminal, or 0 for any other writer.
func Width(w io.Writer) int {
	if f, is := w.(*os.File); is && term.IsTerminal(int(f.Fd())) {
		if width, _, _ := term.GetSize(int(f.Fd())); width >= leastWidth {
			return width
		}
		return usualWidth
	}
	return 0
}

// Sheet is lines of text and tables, which are fitted to a terminal and left whole for anything else.
type Sheet struct{ parts []part }

// part is a line, or else a table whose first row has the heads.
type part struct {
	line   string
	rows   [][]string
	folded [][]string // for each row, what goes below it
	steps  []Step
}

// Text adds lines.
func (s *Sheet) Text(lines ...string) {
	for _, line := range lines {
		s.parts = append(s.parts, part{line: line})
	}
}

// Table begins one. Where it is too wide, the steps are taken in their order until it fits, and at last the widest cells are cut.
func (s *Sheet) Table(heads []string, steps ...Step) {
	s.parts = append(s.parts, part{rows: [][]string{heads}, steps: steps})
}

// Row adds one to the latest table.
func (s *Sheet) Row(cells ...string) {
	t := &s.parts[len(s.parts)-1]
	t.rows = append(t.rows, cells)
}

// Print writes it all.
func (s *Sheet) Print(w io.Writer) error { return s.print(w, Width(w)) }

func (s *Sheet) print(w io.Writer, width int) error {
	out := bufio.NewWriter(w)
	for _, p := range s.parts {
		for _, line := range p.lines(width) {
			_, _ = out.WriteString(line + "\n") // Flush has the error
		}
	}
	return out.Flush()
}

func (p part) lines(width int) (lines []string) {
	if p.rows == nil {
		return Wrap(p.line, width)
	}
	p.folded = make([][]string, len(p.rows))
	if width > 0 {
		p.fit(width)
	}
	widths := p.widths()
	for i, row := range p.rows {
		var line strings.Builder
		for j, cell := range row {
			line.WriteString(cell + strings.Repeat(" ", widths[j]-utf8.RuneCountInString(cell)) + gutter)
		}
		lines = append(lines, strings.TrimRight(line.String(), " "))
		if len(p.folded[i]) > 0 {
			lines = append(lines, Wrap(foldedMargin+strings.Join(p.folded[i], "; "), width)...)
		}
	}
	return lines
}

func (p part) widths() []int {
	widths := make([]int, len(p.rows[0]))
	for _, row := range p.rows {
		for j, cell := range row {
			widths[j] = max(widths[j], utf8.RuneCountInString(cell))
		}
	}
	return widths
}

func (p part) excess(width int) int {
	sum := -len(gutter)
	for _, w := range p.widths() {
		sum += w + len(gutter)
	}
	return sum - width
}

func (p *part) fit(width int) {
	p.rows = slices.Clone(p.rows)
	for i := range p.rows {
		p.rows[i] = slices.Clone(p.rows[i])
	}
	for _, step := range p.steps {
		if at := slices.Index(p.rows[0], step.head); at >= 0 && p.excess(width) > 0 {
			step.take(p, at)
		}
	}
	widths := p.widths()
	for range min(p.excess(width), slices.Max(widths)*len(widths)) {
		widths[slices.Index(widths, slices.Max(widths))]--
	}
	for _, row := range p.rows {
		for j := range row {
			row[j] = cutMiddle(row[j], max(widths[j], 1))
		}
	}
}

// cutMiddle keeps both ends, since names often differ only in their last characters.
func cutMiddle(text string, width int) string {
	runes := []rune(text)
	if len(runes) <= width {
		return text
	}
	return string(runes[:width/2]) + "…" + string(runes[len(runes)-(width-1)/2:])
}

// Step makes a table narrower by one of its columns.
type Step struct {
	head string
	take func(p *part, column int)
}

// Drop leaves a column out.
func Drop(head string) Step {
	return Step{head, func(p *part, at int) {
		for i := range p.rows {
			p.rows[i] = slices.Delete(p.rows[i], at, at+1)
		}
	}}
}

// Fold moves a column's cells below their rows, each after the label. It leaves out those that say nothing, or only the usual.
func Fold(head, label string, usual ...string) Step {
	return Step{head, func(p *part, at int) {
		for i := 1; i < len(p.rows); i++ {
			if cell := p.rows[i][at]; cell != "" && cell != "-" && !slices.Contains(usual, cell) {
				p.folded[i] = slices.Insert(p.folded[i], 0, label+cell)
			}
		}
		Drop(head).take(p, at)
	}}
}

// Shorten rewrites a column's cells, unless two that differ would then be the same.
func Shorten(head string, short func(string) string) Step {
	return Step{head, func(p *part, at int) {
		long := map[string]string{}
		for _, row := range p.rows[1:] {
			if other, seen := long[short(row[at])]; seen && other != row[at] {
				return
			}
			long[short(row[at])] = row[at]
		}
		for _, row := range p.rows[1:] {
			row[at] = short(row[at])
		}
	}}
}

// ShortHosts leaves the domains out of the column HOST.
func ShortHosts() Step {
	return Shorten("HOST", func(name string) string {
		short, _, _ := strings.Cut(name, ".")
		return short
	})
}
