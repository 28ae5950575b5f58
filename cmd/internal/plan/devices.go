package plan

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"gpusensor/cmd/internal/sge"
)

// verdict is what this host can tell of whether a command sets the job's devices.
type verdict struct {
	setter string // the file, or the command itself, that does
	unread string // a file that the command names, and this host lacks
}

const (
	devicesVariable = "CUDA_VISIBLE_DEVICES"
	// A command is followed through mostFiles that it runs or sources, and each is read up to longestScript.
	mostFiles, longestScript = 100, 1 << 20
)

// about compiles a pattern in which NAME stands for the variable.
func about(pattern string) *regexp.Regexp {
	return regexp.MustCompile(`(?m)` + strings.ReplaceAll(pattern, "NAME", devicesVariable))
}

var (
	textOrComment = regexp.MustCompile(`(?m)"[^"\n]*"|'[^'\n]*'|(?:^|[ \t])#.*$`)
	// onlyRead matches what looks like setting: handing the value on unchanged, printing it, and searching for it.
	onlyRead = about(`\bNAME="?\$(NAME|\{NAME\})"?([ \t;\r]|$)|\b(echo|printf|logger)\b[^;\n]*\bNAME=[ \t"'\\]*\$\{?NAME|\bgrep\b[^|;\n]*`)
	sets     = about(`\bNAME(\+?=|:=|["']?[\]}][ \t]*=[^=])|(\b(setenv|putenv|unsetenv|unset|read)\b|\benv\b.* -u)[ \t("']*NAME\b`)

	ownFolder  = regexp.MustCompile("\\$\\(dirname [^\n]*?(\\$0|BASH_SOURCE)[^\n)]*\\)+|`dirname [^\n`]*`|\\$\\{(0|BASH_SOURCE(\\[0\\])?)%/\\*\\}")
	assignment = regexp.MustCompile(`(?m)(?:^|[ \t;])(\w+)="?(/[\w./+-]*)`)
	namedFile  = regexp.MustCompile(`(?m)((?:^|[ \t;])(?:\.|source)[ \t]+["']?)?(?:^|[ \t"'@;(]|\B)(/[\w./+*-]+)`)
)

func withoutComments(script string) string {
	return textOrComment.ReplaceAllStringFunc(script, func(match string) string {
		if strings.HasPrefix(strings.TrimSpace(match), "#") {
			return ""
		}
		return match
	})
}

func setsDevices(script string) bool {
	return sets.MatchString(onlyRead.ReplaceAllString(withoutComments(script), " "))
}

// namedPath is a file that a script names.
type namedPath struct {
	path     string
	isScript bool // whether or not it begins like one
}

// pathsIn returns those that can be told without running the script, which lies in dir.
func (s *Site) pathsIn(script, dir string) (paths []namedPath) {
	root, cell := filepath.Dir(filepath.Dir(s.Common)), filepath.Base(filepath.Dir(s.Common))
	known := sge.Object{{Name: "sge_root", Value: root}, {Name: "SGE_ROOT", Value: root}, {Name: "sge_cell", Value: cell}, {Name: "SGE_CELL", Value: cell}}
	expand := func(text string) string {
		return os.Expand(text, func(name string) string { return cmp.Or(known.Get(name), "unknown") })
	}
	script = ownFolder.ReplaceAllLiteralString(withoutComments(script), dir)
	for _, match := range assignment.FindAllStringSubmatch(expand(script), -1) {
		known = known.With(match[1], match[2])
	}
	for _, match := range namedFile.FindAllStringSubmatch(strings.ReplaceAll(expand(script), `"/`, "/"), -1) {
		found := []string{match[2]}
		if strings.Contains(match[2], "*") {
			found, _ = filepath.Glob(match[2]) // whose pattern is always valid
		}
		for _, path := range found {
			if !strings.HasPrefix(path, s.Path(filepath.Dir(sge.SensorLauncher))+"/") {
				paths = append(paths, namedPath{path, match[1] != "" || strings.HasSuffix(path, ".sh")})
			}
		}
	}
	return paths
}

// judge reads the files that a command names, and the scripts that those run or source.
func (s *Site) judge(command string) (v verdict) {
	if setsDevices(command) {
		return verdict{setter: command}
	}
	files := s.pathsIn(command, "")
	own := min(len(files), 2) // its program, and the script if that is an interpreter
	for i := 0; i < len(files) && i < mostFiles; i++ {
		data, err := readStart(files[i].path)
		switch isText := bytes.IndexByte(data, 0) < 0; {
		case err != nil && i < own:
			v.unread = cmp.Or(v.unread, files[i].path)
		case !isText && i == 0 && bytes.Contains(data, []byte(devicesVariable)):
			return verdict{setter: files[i].path}
		case !isText, i >= own && !files[i].isScript && !bytes.HasPrefix(data, []byte("#!")):
		case setsDevices(string(data)):
			return verdict{setter: files[i].path}
		default:
			if i == 0 {
				own = 1
			}
			for _, next := range s.pathsIn(string(data), filepath.Dir(files[i].path)) {
				if !slices.Contains(files, next) {
					files = append(files, next)
				}
			}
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
