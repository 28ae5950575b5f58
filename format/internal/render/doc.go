// Package render writes single figures and words, for both format and loadvalue.
package render
