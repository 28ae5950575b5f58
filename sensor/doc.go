// Package sensor holds the rules of gpusensor. Decide turns a Reading of the hardware and the
// Claims on it into a Snapshot, which fixes every state and figure that any command reports.
// Serve speaks Grid Engine's load-sensor protocol. Nothing here touches a driver or a file.
//
// A value that may be unknown is a pointer, or an empty string, and never a zero.
package sensor
