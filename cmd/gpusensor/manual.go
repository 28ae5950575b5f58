//go:build manual

package main

import (
	"log"
	"os"

	"github.com/spf13/cobra/doc"
)

// "go run -tags manual ./cmd/gpusensor DIR" writes the manual pages. The tag keeps their renderer out of the binary.
func init() {
	header := &doc.GenManHeader{Section: "1", Source: "gpusensor", Manual: "gpusensor manual"}
	if err := doc.GenManTree(new(app).root(), header, os.Args[1]); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}
