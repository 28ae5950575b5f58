// Package format turns a snapshot into text. One table describes each load value; reports,
// complex definitions and the reference page all come from it.
package format
