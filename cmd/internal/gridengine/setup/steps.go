package setup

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

	"gpusensor/cmd/internal/gridengine"
	"gpusensor/cmd/internal/gridengine/orders"
	"gpusensor/format"
)

// step is one change to the cell: a qconf command, or a launcher.
type step struct {
	notes []string
	args  []string // for qconf
	// file gives the content of the file that the last argument names. It reads the object anew,
	// since qconf replaces the whole and someone may have edited it meanwhile.
	file func() (string, error)
	do   func() error // in place of args, which are then only printed
}

func (v values) addresses() []address {
	return slices.SortedFunc(maps.Keys(v), func(a, b address) int {
		return cmp.Or(slices.Index(kinds, a.Kind)-slices.Index(kinds, b.Kind), cmp.Compare(a.Object, b.Object), cmp.Compare(a.Key, b.Key))
	})
}

// changes drops what is so already.
func (s *site) changes(want values) values {
	changes := maps.Clone(want)
	maps.DeleteFunc(changes, func(a address, value string) bool { return s.values[a] == value })
	return changes
}

// steps returns the commands that make the changes of one kind.
func (s *site) steps(cell *gridengine.Cell, changes values, k kind) (steps []step) {
	var objects []string
	edits := map[string]gridengine.Object{}
	for _, a := range changes.addresses() {
		if a.Kind != k {
			continue
		}
		if edits[a.Object] == nil {
			objects = append(objects, a.Object)
		}
		edits[a.Object] = append(edits[a.Object], gridengine.Attribute{Name: a.Key, Value: changes[a]})
	}
	for _, object := range objects {
		switch edit := edits[object]; k {
		case kindFile:
			steps = append(steps, fileSteps(cell, edit)...)
		case kindComplex:
			steps = append(steps, s.complexStep(cell, edit))
		case kindHost:
			steps = s.addHostSteps(cell, steps, object, edit)
		case kindConf:
			steps = append(steps, s.confStep(cell, object, edit))
		case kindQueue:
			args := []string{"-mattr", "queue", edit[0].Name, edit[0].Value, object}
			if edit[0].Value == "" {
				args = []string{"-purge", "queue", edit[0].Name, object}
			}
			steps = append(steps, step{args: args})
		case kindRequest:
			steps = append(steps, s.requestStep(cell, edit[0].Value))
		case kindScheduler:
			steps = append(steps, s.editStep(cell, address{Kind: k}, edit, []string{"-ssconf"}, "-Msconf", "scheduler"))
		}
	}
	return steps
}

func fileSteps(cell *gridengine.Cell, files gridengine.Object) (steps []step) {
	for _, f := range files {
		path := filepath.Join(cell.Common, f.Name)
		if f.Value == "" {
			steps = append(steps, step{notes: []string{"remove " + path}, do: func() error { return os.Remove(path) }})
			continue
		}
		note, mode := "write the launcher "+path, os.FileMode(0o755)
		if f.Name == gridengine.CopyFile {
			note, mode = "write "+path+", for hosts that may not run qconf", 0o644
		}
		steps = append(steps, step{notes: []string{note}, do: func() error {
			return cell.Files().ReplaceDurably(f.Name, []byte(f.Value), mode)
		}})
	}
	return steps
}

func (s *site) complexStep(cell *gridengine.Cell, edit gridengine.Object) step {
	st := step{args: []string{"-Mc", "complexes"}, notes: []string{"complexes is the output of qconf -sc, with"}}
	for _, e := range edit {
		if before := s.values[address{kindComplex, "", e.Name}]; before != "" {
			st.notes = append(st.notes, "  - "+before)
		}
		if e.Value != "" {
			st.notes = append(st.notes, "  + "+e.Value)
		}
	}
	st.file = func() (string, error) {
		if slices.Contains(edit, gridengine.Attribute{Name: format.LockName}) {
			_ = orders.Locked(cell, func(func() error) error { return nil }) // a lock that was left behind would keep the complex in use
		}
		c, err := cell.Complexes()
		c.Rows = applied(c.Rows, edit)
		return c.String(), err
	}
	return st
}

// addHostSteps lets hosts that need the same change share a command.
func (s *site) addHostSteps(cell *gridengine.Cell, steps []step, name string, edit gridengine.Object) []step {
	fixed := s.find(name).fixed
	// -mattr would move a value that it changes to the end of the list.
	if slices.ContainsFunc(edit, func(e gridengine.Attribute) bool { return e.Value != "" && fixed.Get(e.Name) != "" }) {
		return append(steps, step{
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
		if i := slices.IndexFunc(steps, func(st step) bool { return slices.Equal(st.args[:len(args)], args) }); i >= 0 {
			steps[i].args = append(steps[i].args, name)
		} else if len(items) > 0 {
			steps = append(steps, step{args: append(args, name)})
		}
	}
	add("-mattr", set)
	add("-dattr", remove)
	return steps
}

// rewriteHost reads the list anew, and under the lock for drains, since a manager may be adding one to it.
func (s *site) rewriteHost(cell *gridengine.Cell, name string, edit gridengine.Object) error {
	rewrite := func(held func() error) error {
		h, err := cell.ExecHost(name)
		if err = cmp.Or(err, held()); err == nil {
			_, err = cell.Run("qconf", "-rattr", "exechost", "complex_values", applied(h.Fixed, edit).List(), name)
		}
		return err
	}
	if s.values[address{kindComplex, "", format.LockName}] == "" {
		return rewrite(func() error { return nil })
	}
	return orders.Locked(cell, rewrite)
}

func (s *site) confStep(cell *gridengine.Cell, name string, edit gridengine.Object) step {
	conf, exists := s.confs[name]
	ends := edit[0] == gridengine.Attribute{} // sorted first, with no key and no value
	if edit[0].Name == "" {
		edit = edit[1:]
	}
	switch {
	case ends && len(applied(conf, edit)) == 0:
		return step{args: []string{"-dconf", name}}
	case !exists:
		return s.editStep(cell, address{Kind: kindConf, Object: name}, edit, nil, "-Aconf", name)
	}
	return s.editStep(cell, address{Kind: kindConf, Object: name}, edit, []string{"-sconf", name}, "-Mconf", name)
}

// announcement makes every execd fetch its configuration. Otherwise execd can miss that a local one has come or gone.
func (s *site) announcement(cell *gridengine.Cell) step {
	st := s.editStep(cell, address{}, nil, []string{"-sconf", global}, "-Mconf", global)
	st.notes[0] += " no change; storing it makes execd notice that a local configuration has come or gone"
	return st
}

// editStep replaces the object that the qconf arguments in show print, or with none makes a new one.
func (s *site) editStep(cell *gridengine.Cell, at address, edit gridengine.Object, show []string, option, file string) step {
	st := step{args: []string{option, file}, notes: []string{file + " is a new file, with"}}
	if show != nil {
		st.notes[0] = fmt.Sprintf("%s is the output of qconf %s, with", file, strings.Join(show, " "))
	}
	for _, e := range edit {
		at.Key = e.Name
		if s.values[at] != "" {
			st.notes = append(st.notes, "  - "+e.Name+" "+s.values[at])
		}
		if e.Value != "" {
			st.notes = append(st.notes, "  + "+e.Name+" "+e.Value)
		}
	}
	st.file = func() (out string, err error) {
		if show != nil {
			out, err = cell.Run("qconf", show...)
		}
		return applied(gridengine.ParseObject(out), edit).String(), err
	}
	return st
}

func applied(o, edit gridengine.Object) gridengine.Object {
	for _, e := range edit {
		o = o.With(e.Name, e.Value)
	}
	return o
}

func (st step) print(w io.Writer) {
	for _, note := range st.notes {
		fmt.Fprintln(w, "# "+format.Printable(note))
	}
	if st.args != nil {
		fmt.Fprintln(w, format.Printable(commandLine(append([]string{"qconf"}, st.args...)...)))
	}
}

func (st step) run(cell *gridengine.Cell) error {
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
		path := filepath.Join(dir, filepath.Base(args[len(args)-1]))
		args[len(args)-1] = path
		content, err := st.file()
		if err = errors.Join(err, os.WriteFile(path, []byte(content), 0o600)); err != nil {
			return err
		}
	}
	_, err := cell.Run("qconf", args...)
	return err
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./,:=@+-]+$`)

// commandLine quotes words for a shell.
func commandLine(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
