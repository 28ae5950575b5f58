// Package state stores what a host must remember: drains, latches, a pause and the last snapshot.
//
// Each is a small versioned JSON file, readable by all and replaced in one step. A card has a
// file to itself, named for it, so writing one cannot lose another and a damaged one still says
// which card it was about.
package state
