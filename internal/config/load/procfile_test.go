package load

import (
	"strings"
	"testing"

	"curfew/internal/envfile"
)

func FuzzProcfile(f *testing.F) {
	f.Add("web: a: b\n# note\n\nrelease:c\nbad line\nweb:\n")
	f.Fuzz(func(t *testing.T, text string) {
		l := &loader{variables: envfile.NewEnvironment(nil)}
		l.parseProcfile("Procfile", text)
		l.resolveChildren()
		for _, c := range l.Children {
			if !envfile.IsName(c.ID.Name) || !strings.Contains(text, c.Args[2]) || strings.Contains(c.Args[2], "\n") {
				t.Fatalf("got %q: %q", c.ID.Name, c.Args)
			}
		}
	})
}
