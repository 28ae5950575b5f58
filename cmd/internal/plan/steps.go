package plan

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpusensor/cmd/internal/drain"
	"gpusensor/cmd/internal/sge"
	"gpusensor/format"
	"gpusensor/format/loadvalue"
)

// Step is one change to the cell: a qconf command, or a launcher.
type Step struct {
	notes []string
	args  []string // for qconf
	// file gives the content of the file that the second argument names. It reads the object anew,
	// since qconf replaces the whole and someone may have edited it meanwhile.
	file func() (string, error)
	do   func() error // in place of args, which are then only printed
}

// Changes drops what is so already.
func (s *Site) Changes(want Values) Values {
	changes := maps.Clone(want)
	maps.DeleteFunc(changes, func(a Address, value string) bool { return s.Values[a] == value })
	return changes
}

// Steps returns the commands that make the changes of one kind.
func (s *Site) Steps(cell *sge.Cell, changes Values, k Kind) (steps []Step) {
	var objects []string
	edits := map[string]sge.Object{}
	for _, a := range changes.Addresses() {
		if a.Kind != k {
			continue
		}
		if edits[a.Object] == nil {
			objects = append(objects, a.Object)
		}
		edits[a.Object] = append(edits[a.Object], sge.Attribute{Name: a.Key, Value: changes[a]})
	}
	for _, object := range objects {
		switch edit := edits[object]; k {
		case KindFile:
			steps = append(steps, fileSteps(cell, edit)...)
		case KindComplex:
			steps = append(steps, s.complexStep(cell, edit))
		case KindHost:
			steps = s.addHostSteps(cell, steps, object, edit)
		case KindQuota:
			steps = append(steps, s.quotaSteps(edit)...)
		case KindCron:
			steps = append(steps, cronStep(edit[0]))
		case KindConf:
			steps = append(steps, s.confStep(cell, object, edit))
		case KindQueue:
			args := []string{"-mattr", "queue", edit[0].Name, edit[0].Value, object}
			if edit[0].Value == "" {
				args = []string{"-purge", "queue", edit[0].Name, object}
			}
			steps = append(steps, Step{args: args})
		case KindRequest:
			steps = append(steps, s.requestStep(cell, edit[0].Value))
		case KindScheduler:
			steps = append(steps, s.editStep(cell, Address{Kind: k}, edit, []string{"-ssconf"}, "-Msconf", "scheduler"))
		}
	}
	return steps
}

func fileSteps(cell *sge.Cell, files sge.Object) (steps []Step) {
	for _, f := range files {
		path := filepath.Join(cell.Common, f.Name)
		if f.Value == "" {
			steps = append(steps, Step{notes: []string{"remove " + path}, do: func() error {
				return cell.AsOwner(func() error { return os.Remove(path) })
			}})
			continue
		}
		note, mode := "write the launcher "+path, os.FileMode(0o755)
		if f.Name == sge.CopyFile {
			note, mode = "write "+path+", which tells the hosts of the cell's configuration", 0o644
		}
		steps = append(steps, Step{notes: []string{note}, do: func() error {
			return cell.AsOwner(func() error { return cell.Files().ReplaceDurably(f.Name, []byte(f.Value), mode) })
		}})
	}
	return steps
}

func (s *Site) complexStep(cell *sge.Cell, edit sge.Object) Step {
	st := Step{args: []string{"-Mc", "complexes"}, notes: []string{"complexes is the output of qconf -sc, with"}}
	for _, e := range edit {
		if before := s.Values[ComplexAt(e.Name)]; before != "" {
			st.notes = append(st.notes, "  - "+before)
		}
		if e.Value != "" {
			st.notes = append(st.notes, "  + "+e.Value)
		}
	}
	st.file = func() (string, error) {
		if slices.Contains(edit, sge.Attribute{Name: loadvalue.LockName}) {
			_ = drain.Locked(cell, func(func() error) error { return nil }) // a lock that was left behind would keep the complex in use
		}
		c, err := cell.Complexes()
		c.Rows = applied(c.Rows, edit)
		return c.String(), err
	}
	return st
}

// addHostSteps lets hosts that need the same change share a command.
func (s *Site) addHostSteps(cell *sge.Cell, steps []Step, name string, edit sge.Object) []Step {
	fixed := s.Find(name).Fixed
	// -mattr would move a value that it changes to the end of the list.
	if slices.ContainsFunc(edit, func(e sge.Attribute) bool { return e.Value != "" && fixed.Get(e.Name) != "" }) {
		return append(steps, Step{
			notes: []string{name + " has " + fixed.List()},
			args:  []string{"-rattr", "exechost", "complex_values", applied(fixed, edit).List(), name},
			do:    func() error { return s.rewriteHost(cell, name, edit) },
		})
	}
	var set, remove []string
	for _, e := range edit {
		if e.Value == "" {
			remove = append(remove, e.Name)
		} else {
			set = append(set, e.Name+"="+e.Value)
		}
	}
	add := func(option string, items []string) {
		args := []string{option, "exechost", "complex_values", strings.Join(items, ",")}
		if i := slices.IndexFunc(steps, func(st Step) bool { return slices.Equal(st.args[:len(args)], args) }); i >= 0 {
			steps[i].args = append(steps[i].args, name)
		} else if len(items) > 0 {
			steps = append(steps, Step{args: append(args, name)})
		}
	}
	add("-mattr", set)
	add("-dattr", remove)
	return steps
}

// rewriteHost reads the list anew, and under the lock for drains, since a manager may be adding one to it.
func (s *Site) rewriteHost(cell *sge.Cell, name string, edit sge.Object) error {
	rewrite := func(held func() error) error {
		h, err := cell.ExecHost(name)
		if err = cmp.Or(err, held()); err == nil {
			_, err = cell.Run("qconf", "-rattr", "exechost", "complex_values", applied(h.Fixed, edit).List(), name)
		}
		return err
	}
	if s.Values[ComplexAt(loadvalue.LockName)] == "" {
		return rewrite(func() error { return nil })
	}
	return drain.Locked(cell, rewrite)
}

func (s *Site) confStep(cell *sge.Cell, name string, edit sge.Object) Step {
	conf, exists := s.Confs[name]
	ends := edit[0] == sge.Attribute{} // sorted first, with no key and no value
	if edit[0].Name == "" {
		edit = edit[1:]
	}
	switch {
	case ends && len(applied(conf, edit)) == 0:
		return Step{args: []string{"-dconf", name}}
	case !exists:
		return s.editStep(cell, Address{Kind: KindConf, Object: name}, edit, nil, "-Aconf", name)
	}
	return s.editStep(cell, Address{Kind: KindConf, Object: name}, edit, []string{"-sconf", name}, "-Mconf", name)
}

// Announcement makes every execd fetch its configuration. Otherwise execd can miss that a local one has come or gone.
func (s *Site) Announcement(cell *sge.Cell) Step {
	st := s.editStep(cell, Address{}, nil, []string{"-sconf", global}, "-Mconf", global)
	st.notes[0] += " no change; storing it makes execd notice that a local configuration has come or gone"
	return st
}

// editStep replaces the object that the qconf arguments in show print, or with none makes a new one.
func (s *Site) editStep(cell *sge.Cell, at Address, edit sge.Object, show []string, option, file string) Step {
	st := Step{args: []string{option, file}, notes: []string{file + " is a new file, with"}}
	if show != nil {
		st.notes[0] = fmt.Sprintf("%s is the output of qconf %s, with", file, strings.Join(show, " "))
	}
	for _, e := range edit {
		at.Key = e.Name
		if s.Values[at] != "" {
			st.notes = append(st.notes, "  - "+e.Name+" "+s.Values[at])
		}
		if e.Value != "" {
			st.notes = append(st.notes, "  + "+e.Name+" "+e.Value)
		}
	}
	st.file = func() (out string, err error) {
		if show != nil {
			out, err = cell.Run("qconf", show...)
		}
		return applied(sge.ParseObject(out), edit).String(), err
	}
	return st
}

func applied(o, edit sge.Object) sge.Object {
	for _, e := range edit {
		o = o.With(e.Name, e.Value)
	}
	return o
}

// Print writes the step as comments and a command.
func (st Step) Print(w io.Writer) {
	for _, note := range st.notes {
		fmt.Fprintln(w, "# "+format.Printable(note))
	}
	if st.args != nil {
		fmt.Fprintln(w, format.Printable(CommandLine(append([]string{"qconf"}, st.args...)...)))
	}
}

// Run makes the change.
func (st Step) Run(cell *sge.Cell) error {
	if st.do != nil {
		return st.do()
	}
	args := slices.Clone(st.args)
	if st.file != nil {
		dir, err := os.MkdirTemp("", "gpusensor-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		// qconf takes a configuration's host from the name of its file.
		path := filepath.Join(dir, filepath.Base(args[1]))
		args[1] = path
		content, err := st.file()
		if err = errors.Join(err, os.WriteFile(path, []byte(content), 0o600)); err != nil {
			return err
		}
	}
	_, err := cell.Run("qconf", args...)
	return err
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./,:=@+-]+$`)

// CommandLine quotes words for a shell.
func CommandLine(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
