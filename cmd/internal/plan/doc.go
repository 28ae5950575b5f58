// Package plan says what a cell's configuration should be. Setup carries that out, and doctor compares the cell with it.
//
// Everything that may change is a value at an address. A plan is the difference between the
// values that are wanted and those that are there, and the undo log keeps what was there.
package plan
