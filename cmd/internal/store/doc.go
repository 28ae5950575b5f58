// Package store holds every file that gpusensor keeps, and the one rule for which paths it may trust.
//
// A record is a small versioned JSON file, readable by all and replaced in one step. A card has a
// file to itself, named for it, so writing one cannot lose another and a damaged one still says
// which card it was about.
package store
