package load

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"curfew/internal/config"
)

// This is the property "a child with no after waits for every child above it, except those that wait for it".
func TestAfterRemovesNoOrderOfOthers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "curfew.toml")
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.IntRange(2, 8).Draw(t, "children")
		hasAfter := make([]bool, count)
		var text strings.Builder
		for i := range count {
			fmt.Fprintf(&text, "[[child]]\nname = '%d'\ncommand = 'app'\n", i)
			if hasAfter[i] = rapid.Bool().Draw(t, "has after"); hasAfter[i] {
				after := rapid.SliceOfN(rapid.IntRange(0, count-1), 0, 2).Draw(t, "after")
				fmt.Fprintf(&text, "after = %s\n", strings.ReplaceAll(fmt.Sprint(after), " ", ","))
			}
		}
		if err := os.WriteFile(path, []byte(text.String()), 0o644); err != nil {
			t.Fatal(err)
		}
		cfg, err := Load(Request{Path: path})
		if err != nil {
			_, cycle, _ := strings.Cut(err.Error(), "cycle, ")
			cycle, _, _ = strings.Cut(cycle, ";")
			for name := range strings.SplitSeq(cycle, " -> ") {
				if name == "" || !hasAfter[name[0]-'0'] {
					t.Fatalf("a child with no after is part of an error: %v", err)
				}
			}
			return
		}
		var waitsFor func(a, b int) bool
		waitsFor = func(a, b int) bool {
			return slices.ContainsFunc(cfg.Children[a].Dependencies, func(id config.ChildID) bool {
				index := int(id.Name[0] - '0')
				return index == b || waitsFor(index, b)
			})
		}
		for below := range count {
			for above := range below {
				if !hasAfter[below] && !waitsFor(below, above) && !(hasAfter[above] && waitsFor(above, below)) {
					t.Fatalf("%d does not wait for %d in\n%s", below, above, &text)
				}
			}
		}
	})
}
