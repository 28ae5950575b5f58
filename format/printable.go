package format

import "gpusensor/format/internal/render"

// Printable replaces whatever could move a cursor, end a line or reorder text.
func Printable(text string) string { return render.Printable(text) }
