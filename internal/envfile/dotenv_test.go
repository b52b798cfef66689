package envfile

import (
	"fmt"
	"strings"
	"testing"
)

func lookupTestVariable(name string) (string, bool) {
	value, ok := map[string]string{"SET": "x", "EMPTY": ""}[name]
	return value, ok
}

var envFiles = map[string]string{
	"A=1\n\n# note\n  export B = two words  \nC: 3\nD\nE=": `[{"A" "1"} {"B" "two words"} {"C" "3"} {"E" ""}]`,
	"A=a#b # note\nB= # note\nexport=1":                    `[{"A" "a#b"} {"B" ""} {"export" "1"}]`,
	"A='$SET \\n\n#2' # note":                              `[{"A" "$SET \\n\n#2"}]`,
	`A="\n\"\\$SET\$SET\d` + "\n\"":                        `[{"A" "\n\"\\x$SET\\d\n"}]`,
	`A=pa$word$$SET$ $1 \$SET C:\new`:                      `[{"A" "pa$word$$SET$ $1 \\x C:\\new"}]`,
	"A=${NOPE}|${NOPE:-$SET}|${EMPTY-d}|${SET:+y}":         `[{"A" "|x||y"}]`,
	"SET=$SET:/y\nB=1\nC=$SET$B":                           `[{"SET" "x:/y"} {"B" "1"} {"C" "x1"}]`,
	`A='Let\'s go'` + "\n" + `B='C:\'` + "\nC='x'":         `[{"A" "Let's go"} {"B" "C:\\"} {"C" "x"}]`,
	`A=${SET:-{"a":1}}|${NOPE:-{"a":1}}|${NOPE:-{}`:        `[{"A" "x|{\"a\":1}|{"}]`,
	"URL=http://a/?b=c":                                    `[{"URL" "http://a/?b=c"}]`,
}

func TestParseEnv(t *testing.T) {
	for text, expected := range envFiles {
		if vars, err := Parse(".env", text, lookupTestVariable); err != nil || fmt.Sprintf("%q", vars) != expected {
			t.Errorf("%q: got %q, %v", text, vars, err)
		}
	}
}

func FuzzParseEnv(f *testing.F) {
	for text := range envFiles {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		vars, _ := Parse(".env", text, lookupTestVariable)
		for _, v := range vars {
			if !isVariableName(v.Name) {
				t.Fatalf("got the name %q", v.Name)
			}
		}
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`).Replace(text)
		if vars, err := Parse(".env", `A="`+quoted+`"`, lookupTestVariable); err != nil || vars[0].Value != text {
			t.Fatalf("the quoted round trip returned %q, %v", vars, err)
		}
	})
}

var expansions = map[string]string{
	"a${SET}b $SET $$ $ }":           "axb $SET $$ $ }",
	"$${SET}":                        "${SET}",
	"${EMPTY:-${NOPE:-${SET}!}}":     "x!",
	"${SET:-${NOPE}}${SET:?${NOPE}}": "xx",
	"${EMPTY}${NOPE:-}":              "",
	`a\${SET}`:                       `a\x`,
}

func TestExpand(t *testing.T) {
	for text, expected := range expansions {
		if actual, err := (&Expander{Lookup: lookupTestVariable, ExpandedBytes: new(int)}).Expand(text); actual != expected || err != nil {
			t.Errorf("%q: got %q, %v", text, actual, err)
		}
	}
}

func FuzzExpand(f *testing.F) {
	for text := range expansions {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		actual, err := (&Expander{Lookup: lookupTestVariable, ExpandedBytes: new(int)}).Expand(text)
		if (!strings.Contains(text, "${") && (actual != text || err != nil)) || len(actual) > len(text) {
			t.Fatalf("got %q, %v", actual, err)
		}
	})
}
