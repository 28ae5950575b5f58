// Package format turns a snapshot into text for people and for monitors.
package format
