package config

import "runtime/debug"

// version is set by the Makefile.
var version string

// Version returns that of this binary.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
