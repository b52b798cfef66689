package supervisord

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	f.Add("[program:a]\n  command = x 'a b' %(here)s ; note\n    more\n#c\nenvironment: A=\"1,2\",B=%%\n")
	f.Fuzz(func(t *testing.T, text string) {
		var file File
		file.Parse("file", text)
		for _, section := range file.Sections {
			for name, option := range section.Options {
				if option.Line > strings.Count(text, "\n")+1 || len(option.Value) > len(text) {
					t.Fatalf("%s: got %+v", name, option)
				}
			}
		}
		ParseEnvironment(text)
		if expanded, err := Expand(strings.ReplaceAll(text, "%", "%%"), nil); expanded != text || err != nil {
			t.Fatalf("the escaped round trip returned %q, %v", expanded, err)
		}
		Expand(text, func(name string) (string, error) { return fmt.Sprint(len(name)), nil })
		SplitCommand(text)
		quoted := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
		if words, err := SplitCommand("a " + quoted); err != nil || !slices.Equal(words, []string{"a", text}) {
			t.Fatalf("the quoted round trip returned %q, %v", words, err)
		}
	})
}
