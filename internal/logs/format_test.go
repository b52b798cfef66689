package logs

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzFormats(f *testing.F) {
	for _, text := range []string{"plain text of some length", `"\`, "\x00\t\x7f€\xff\xe2\x82", "\x1b]8;;url\x1b\\link\x1b[1m\x1b", "\x1b]"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ReplaceAll(text, "\n", "")
		line := newJSONFormat("web", "stdout")(nil, []byte(text+"\n"))
		var record struct{ Child, Message string }
		if err := json.Unmarshal(line, &record); err != nil || !utf8.Valid(line) || record.Child != "web" || record.Message != string([]rune(text)) {
			t.Errorf("got %q, %v", line, err)
		}
		if shown := string(newTerminalFormat(newHead("web | ", false), false)(nil, []byte(text+"\n"))); strings.ContainsFunc(shown, movesCursor) || !strings.HasPrefix(shown, "web | ") || !utf8.ValidString(shown) ||
			strings.Count(shown, "\r") > strings.Count(shown, "\rweb | ") {
			t.Errorf("got %q", shown)
		}
	})
}

func TestFormatsDoNotAllocate(t *testing.T) {
	lines, out := []byte(strings.Repeat("a \"line\" \x1b[1m€\n", 100)), make([]byte, 0, 1<<20)
	for i, f := range []format{newPlainFormat(newHead("a | ", true)), newTerminalFormat(newHead("a | ", false), true), newJSONFormat("a", "stdout")} {
		if n := testing.AllocsPerRun(10, func() { f(out, lines) }); n > 0 {
			t.Errorf("format %d: %v allocations", i, n)
		}
	}
}

func movesCursor(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\a\r\n", r) }

func TestTerminalFormatProtectsThePrefix(t *testing.T) {
	for text, expected := range map[string]string{
		"\b\b\bdb | x":            "db | x",
		"|\b/\b€\bdone":           "done",
		"a\v\f\x0e\u009b2J\x9bb":  "a2J\ufffdb",
		"\x1b[>4;2m\x1b[?1049hx":  "x",
		"\x1b[38:5:1mred\x1b[m\b": "\x1b[38:5:1mred\x1b[m" + reset,
	} {
		if actual := string(newTerminalFormat(newHead("web | ", false), true)(nil, []byte(text+"\n"))); actual != "web | "+expected+"\n" {
			t.Errorf("%q: got %q", text, actual)
		}
	}
}
