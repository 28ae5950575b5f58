package main

import (
	"cmp"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"gpusensor/cmd/internal/test/rig"
)

func TestManualsLinksLeadSomewhere(t *testing.T) {
	link, heading, mark := regexp.MustCompile(`\]\(([^)#]*)#?([^)]*)\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^a-z0-9_ -]`)
	pages, _ := filepath.Glob(rig.Root + "/docs/*.md")
	reference, _ := filepath.Glob(rig.Root + "/docs/reference/*.md")
	for _, page := range append(append(pages, reference...), rig.Root+"/README.md") {
		for _, to := range link.FindAllStringSubmatch(rig.Read(page), -1) {
			target, anchors := filepath.Join(filepath.Dir(page), cmp.Or(to[1], filepath.Base(page))), []string{""}
			for _, title := range heading.FindAllStringSubmatch(rig.Read(target), -1) {
				anchors = append(anchors, strings.ReplaceAll(mark.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
			}
			assert.FileExists(t, target, page)
			assert.Contains(t, anchors, to[2], "%s: %s", page, to[0])
		}
	}
}
