// Package composetest compares curfew's env file parser with Compose's. It is a module of its
// own, so that curfew's go.mod stays small.
package composetest

import (
	"flag"
	"io"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/sirupsen/logrus"
	"pgregory.net/rapid"

	"curfew/internal/envfile"
)

func TestMain(m *testing.M) {
	flag.Set("rapid.seed", "1")
	flag.Set("rapid.checks", "50000")
	flag.Set("rapid.nofailfile", "true")
	logrus.SetOutput(io.Discard)
	os.Exit(m.Run())
}

func lookUpVariable(name string) (string, bool) {
	value, isSet := map[string]string{"SET": "s", "EMPTY": ""}[name]
	return value, isSet
}

func parseWithCurfew(text string) (map[string]string, error) {
	variables, err := envfile.Parse(".env", text, lookUpVariable)
	values := map[string]string{}
	for _, variable := range variables {
		values[variable.Name] = variable.Value
	}
	return values, err
}

// fragments avoid the differences that the manual states, which TestStatedDifferences covers.
var fragments = []string{
	"a", "é", "x y", "=", ":", "a#b", "{", "}", `{"a":1}`, "-", `\n`, `\t`, `\v`, `\d`, `\\`, `\0101`, `a\'b`, `a\"b`,
	"$SET ", "${SET}", "${NOPE}", "${EMPTY}", "${FIRST}", "$ ", "$1",
	"${SET:-d}", "${NOPE:-d}", "${EMPTY:-d}", "${EMPTY-d}", "${NOPE-a b}", "${SET:+y}", "${NOPE:+y}", "${EMPTY+y}", "${SET:?why}", "${EMPTY?why}",
	"${NOPE:-${SET}}", "${NOPE:-${NOPE:-x}y}", "${SET:-{a:1}}", "${NOPE:-{a:{b:1}}}",
}

func drawLine(t *rapid.T) string {
	draw := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, label) }
	quote := draw("quote", "", "'", `"`)
	value := strings.Join(rapid.SliceOfN(rapid.SampledFrom(fragments), 0, 4).Draw(t, "value"), "")
	if quote != "" {
		value += draw("second line", "", "\nb")
	}
	comment := draw("comment", "", " ", " # it's a note")
	if quote+value == "" {
		comment = ""
	}
	return draw("start", "", "  ", "export ", "\n# note\n") + draw("name", "A", "b.c-d", "list[0]", "Ü") + draw("separator", "=", " = ", ": ") +
		quote + value + quote + comment + "\n"
}

func TestResultsMatchCompose(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := "FIRST=1\n" + drawLine(t) + drawLine(t)
		expected, err := dotenv.UnmarshalWithLookup(text, lookUpVariable)
		if err != nil {
			return
		}
		if actual, err := parseWithCurfew(text); err != nil || !maps.Equal(actual, expected) {
			t.Fatalf("%q: got %q, %v; Compose has %q", text, actual, err, expected)
		}
	})
}

func TestStatedDifferences(t *testing.T) {
	for text, expected := range map[string]string{
		"A=pa$$word": "pa$$word",
		"A=pa$word":  "pa$word",

		"A= # note":   "",
		"A=a\t# note": "a",
		`A='C:\'`:     `C:\`,
		`A="a" B="b"`: "error",
		`A="a" B`:     "error",
	} {
		values, err := parseWithCurfew(text)
		if err != nil {
			values["A"] = "error"
		}
		if compose, err := dotenv.UnmarshalWithLookup(text, lookUpVariable); values["A"] != expected || (err == nil && compose["A"] == expected) {
			t.Errorf("%q: got %q, expected %q; Compose has %q", text, values["A"], expected, compose)
		}
	}
}
