package config

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"

	"gpusensor/cmd/internal/safefs"
)

// Where Debian's Grid Engine commands look for a cell that the environment does not name.
const (
	debianDefaults = "/etc/default/gridengine"
	debianRoot     = "/var/lib/gridengine"
)

// CommonDir returns $SGE_ROOT/$SGE_CELL/common, or nothing outside a cell.
func CommonDir() string { return commonDir(debianDefaults, debianRoot) }

func commonDir(defaultsFile, defaultRoot string) string {
	defaults, _ := safefs.Trust{}.Read(defaultsFile, maxFileSize) // most hosts have none
	root, cell := os.Getenv("SGE_ROOT"), os.Getenv("SGE_CELL")
	packaged := cmp.Or(shellVariable(defaults, "SGE_ROOT"), defaultRoot)
	if root == "" || root == packaged {
		cell = cmp.Or(cell, shellVariable(defaults, "SGE_CELL"))
	}
	common := filepath.Join(cmp.Or(root, packaged), cmp.Or(cell, "default"), "common")
	if root == "" {
		if _, err := os.Stat(filepath.Join(common, "bootstrap")); err != nil {
			return ""
		}
	}
	return common
}

// shellVariable returns the last plain value that a script gives to a variable.
func shellVariable(script []byte, name string) (value string) {
	if len(script) == 0 {
		return ""
	}
	for _, match := range regexp.MustCompile(`(?m)^[ \t]*(?:export[ \t]+)?`+name+`=["']?([^\s"';]*)`).FindAllSubmatch(script, -1) {
		value = string(match[1])
	}
	return value
}
