package plan

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"gpusensor/cmd/internal/sge"
)

// script is a command of the site's that runs between a job's grant and the job, and so can override its variables.
type script struct{ key, command string }

// scripts returns those that can run on a host.
func (s *Site) scripts(h *Host) []script {
	all := []script{{ShepherdKey, s.sitesShepherd(h)}}
	for _, queue := range h.Queues {
		prolog := queue.Get("prolog")
		if sge.IsNone(prolog) {
			prolog = s.Parameter(h, "prolog")
		}
		all = append(all, script{"prolog", s.withoutPrologHook(prolog)}, script{"starter_method", queue.Get("starter_method")})
		for _, pe := range s.Parallel {
			if slices.Contains(NameList(queue.Get("pe_list")), pe.Get("pe_name")) {
				all = append(all, script{"start_proc_args", pe.Get("start_proc_args")})
			}
		}
	}
	return slices.DeleteFunc(all, func(sc script) bool { return sge.IsNone(sc.command) })
}

func (s *Site) sitesShepherd(h *Host) string {
	value := s.Parameter(h, ShepherdKey)
	if launcher := s.shepherdIn(value); launcher != "" {
		return variableIn(s.Values[FileAt(launcher)], "next")
	}
	return value
}

// verdict is what this host can tell of a script.
type verdict struct {
	setter string // the file, or the command itself, that sets the variable
	unread string // its program, if this host lacks that
}

const (
	devicesVariable = "CUDA_VISIBLE_DEVICES"
	// A script is followed through mostFiles that it runs or sources, and each is read up to longestScript.
	mostFiles, longestScript = 32, 1 << 20
)

var (
	comment = regexp.MustCompile(`(?m)(^|[ \t])#.*$`)
	// harmless matches the variable where it is read, exported as it is, or handed on unchanged.
	harmless = regexp.MustCompile(`(?m)(\w*` + devicesVariable + `(=|:| is|[ \t])[ \t"'\\]*)?\$\{?\??` + devicesVariable + `\b(:?=)?` +
		`|(printenv|export|grep|getenv\(|environ\.get\(|-e|-x|--env)[ \t"']*` + devicesVariable + `["']?[ \t]*($|[ \t;|),>])`)
	namedFile = regexp.MustCompile(`(?m)((?:^|[ \t;])(?:\.|source)[ \t]+["']?)?(?:^|[ \t"'@;(]|\B)(/[\w./+-]+)`)
)

func setsDevices(text string) bool {
	return strings.Contains(harmless.ReplaceAllStringFunc(comment.ReplaceAllString(text, ""), func(use string) string {
		if strings.HasSuffix(use, "=") { // ${NAME:=default} assigns
			return use
		}
		return " "
	}), devicesVariable)
}

// judge reads a command's program, and the scripts that those name by their full paths.
func (s *Site) judge(command string) (v verdict) {
	if setsDevices(command) {
		return verdict{setter: command}
	}
	root, cell := filepath.Dir(filepath.Dir(s.Common)), filepath.Base(filepath.Dir(s.Common))
	expand := strings.NewReplacer("$sge_root", root, "$SGE_ROOT", root, "${SGE_ROOT}", root, "$sge_cell", cell, "$SGE_CELL", cell, "${SGE_CELL}", cell)
	type file struct {
		path     string
		isScript bool // whether or not it begins like one
	}
	var files []file
	follow := func(text string, areScripts bool) {
		for _, match := range namedFile.FindAllStringSubmatch(expand.Replace(comment.ReplaceAllString(text, "")), -1) {
			if !strings.HasPrefix(match[2], s.Path(filepath.Dir(sge.SensorLauncher))+"/") &&
				!slices.ContainsFunc(files, func(f file) bool { return f.path == match[2] }) {
				files = append(files, file{match[2], areScripts || match[1] != ""})
			}
		}
	}
	follow(command, true)
	for i := range mostFiles {
		if i >= len(files) {
			break
		}
		data, err := readStart(files[i].path)
		switch isText := bytes.IndexByte(data, 0) < 0; {
		case err != nil && i == 0:
			v.unread = files[i].path
		case !isText && i == 0 && bytes.Contains(data, []byte(devicesVariable)):
			return verdict{setter: files[i].path}
		case !isText, !files[i].isScript && !bytes.HasPrefix(data, []byte("#!")):
		case setsDevices(string(data)):
			return verdict{setter: files[i].path}
		default:
			follow(string(data), false)
		}
	}
	return v
}

func readStart(path string) ([]byte, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, longestScript))
}

func (s *Site) readScripts(*sge.Cell) error {
	s.verdicts = map[string]verdict{}
	for _, h := range s.Hosts {
		for _, sc := range s.scripts(h) {
			if _, seen := s.verdicts[sc.command]; !seen {
				s.verdicts[sc.command] = s.judge(sc.command)
			}
		}
	}
	return nil
}

// Overriders names the site's scripts that would undo a job's assignment on these hosts.
func (s *Site) Overriders(hosts ...*Host) []string {
	return s.describeScripts(hosts, func(sc script, v verdict) string {
		switch {
		case v.setter == "":
			return ""
		case !strings.Contains(sc.command, v.setter):
			return fmt.Sprintf("the %s %s sets %s, through %s", sc.key, sc.command, devicesVariable, v.setter)
		}
		return fmt.Sprintf("the %s %s sets %s", sc.key, sc.command, devicesVariable)
	})
}

// UnreadScripts names those of which this host cannot tell.
func (s *Site) UnreadScripts(hosts ...*Host) []string {
	return s.describeScripts(hosts, func(sc script, v verdict) string {
		if v.unread == "" {
			return ""
		}
		return fmt.Sprintf("the %s %s cannot be read on this host: see to it that it does not set %s", sc.key, v.unread, devicesVariable)
	})
}

func (s *Site) describeScripts(hosts []*Host, describe func(script, verdict) string) (texts []string) {
	for _, h := range hosts {
		for _, sc := range s.scripts(h) {
			if text := describe(sc, s.verdicts[sc.command]); text != "" && !slices.Contains(texts, text) {
				texts = append(texts, text)
			}
		}
	}
	return texts
}

// OverriderMend says what to do about one.
const OverriderMend = "take that out of it, or take it off the GPU hosts and their queues"
