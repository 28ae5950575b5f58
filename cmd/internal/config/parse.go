package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

var byteOrderMark = []byte("\ufeff")

// entry is one key of the file, with its table's name in front. The parser's tree is walked,
// rather than decoded into a struct, to keep each key's line and the order of [hosts] sections.
type entry struct {
	key    []string
	offset int
	value
}

type value struct {
	kind  unstable.Kind
	text  string
	items []value
}

// apply sets all that is valid in the file, and returns its first mistake.
func (s *Settings) apply(data []byte, name string) error {
	data = bytes.TrimPrefix(data, byteOrderMark)
	var mistake error
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		mistake = fmt.Errorf("%s: the file is not UTF-8 text: save it as UTF-8", name)
	}
	if err := checkSize(data); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	mistake = cmp.Or(mistake, checkSyntax(data, name))

	machine := strings.ToLower(s.Report.Host)
	short, _, _ := strings.Cut(machine, ".")
	elsewhere := Source{}.Defaults() // takes other hosts' sections, which must be valid too
	entries := flatten(data)
	for _, sections := range []bool{false, true} {
		for _, e := range entries {
			if (e.key[0] == "hosts") != sections {
				continue
			}
			var err error
			switch {
			case !sections:
				err = s.set(e.key, e.value)
			case len(e.key) <= 2:
				err = e.expect(unstable.Table, `a section such as [hosts."node1*"]`)
			default:
				target, pattern := &elsewhere, strings.ToLower(e.key[1])
				full, patternErr := path.Match(pattern, machine)
				if byShortName, _ := path.Match(pattern, short); full || byShortName {
					target = s
				}
				err = cmp.Or(patternErr, target.set(e.key[2:], e.value))
			}
			if err != nil && mistake == nil {
				line := 1 + bytes.Count(data[:e.offset], []byte("\n"))
				mistake = fmt.Errorf("%s:%d: %s: %w", name, line, clip(strings.Join(e.key, ".")), err)
			}
		}
	}
	return mistake
}

// The parser's time and memory grow with the square of these.
const (
	mostKeys  = 20_000
	mostDepth = 100
)

// textAndComments matches what the structure of a file does not depend on.
var textAndComments = regexp.MustCompile(`(?s)""".*?"""|'''.*?'''|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|#[^\n]*`)

// checkSize refuses a file with far more structure than any settings have.
func checkSize(data []byte) error {
	keys, brackets, parts := 0, 0, 0
	for _, b := range textAndComments.ReplaceAll(data, nil) {
		switch b {
		case '[', '{':
			keys, brackets = keys+1, brackets+1
		case ']', '}':
			brackets = max(brackets-1, 0)
		case '.':
			keys, parts = keys+1, parts+1
		case '=':
			keys++
		case '\n', ',':
			parts = 0
		}
		if brackets+parts > mostDepth {
			return fmt.Errorf("its tables or lists are nested deeper than the limit of %d", mostDepth)
		}
	}
	if keys > mostKeys {
		return fmt.Errorf("it has more than the limit of %d keys, tables and lists", mostKeys)
	}
	return nil
}

func checkSyntax(data []byte, name string) error {
	err := toml.Unmarshal(data, &struct{}{})
	located, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	}
	row, _ := located.Position()
	lines := strings.Split(string(data), "\n")
	line := strings.TrimSpace(lines[min(row, len(lines))-1])
	hint := ""
	if odd := strings.IndexFunc(line, func(r rune) bool { return r != '\t' && !unicode.IsPrint(r) }); odd >= 0 {
		hint = fmt.Sprintf(" (the line holds the invisible character %+q)", []rune(line[odd:])[0])
	} else if strings.Contains(line, "=") && !strings.Contains(err.Error(), "already") {
		hint = ` (text needs "straight quotes"; true and false are lower case)`
	}
	return fmt.Errorf("%s:%d: %s: %s%s", name, row, clip(line), strings.TrimPrefix(err.Error(), "toml: "), hint)
}

func clip(text string) string {
	if len(text) > 80 {
		return strings.ToValidUTF8(text[:80], "") + "..."
	}
	return text
}

// flatten lists the keys up to the first syntax error.
func flatten(data []byte) (entries []entry) {
	var add func(table []string, node *unstable.Node) []string
	add = func(table []string, node *unstable.Node) []string {
		e := entry{key: slices.Clone(table), value: value{kind: node.Kind}}
		for parts := node.Key(); parts.Next(); {
			e.key, e.offset = append(e.key, string(parts.Node().Data)), int(parts.Node().Raw.Offset)
		}
		switch {
		case node.Kind != unstable.KeyValue:
		case node.Value().Kind == unstable.InlineTable:
			e.kind = unstable.Table
			for pairs := node.Value().Children(); pairs.Next(); {
				add(e.key, pairs.Node())
			}
		default:
			e.value = valueOf(node.Value())
		}
		entries = append(entries, e)
		return e.key
	}

	var parser unstable.Parser
	var table []string
	for parser.Reset(data); parser.NextExpression(); {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			add(table, node)
		} else {
			table = add(nil, node)
		}
	}
	return entries
}

func valueOf(node *unstable.Node) value {
	v := value{kind: node.Kind, text: string(node.Data)}
	if node.Kind == unstable.Array {
		for items := node.Children(); items.Next(); {
			v.items = append(v.items, valueOf(items.Node()))
		}
	}
	return v
}
