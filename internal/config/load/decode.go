package load

import (
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"curfew/internal/envfile"
	"curfew/internal/humanize"
	"curfew/internal/shell"
	"curfew/signals"
)

// scope is the context of a value: its location for error messages, and the expander for its
// strings.
type scope struct {
	location   string
	directory  string            // Base of relative paths.
	loader     *loader           // nil unless it is in a TOML file.
	expander   *envfile.Expander // nil for options, which a shell has already expanded.
	valueCount *int              // Of all values that have been decoded, if the scope can be decoded repeatedly.
	errs       *[]error
	// expansionErrors collects failed expansions. They are reported only if the child runs, because the
	// variables of a disabled child are often unset.
	expansionErrors *[]error
}

func (s *scope) reportErrorf(format string, args ...any) {
	value{scope: s}.reportError(format, args...)
}

func (s *scope) hasTooManyErrors() bool { return len(*s.errs) > maxErrors }

// value is the raw value of a key. On failure its decode methods record an error and return a zero
// value, so that one pass finds all errors.
type value struct {
	*scope
	key string // Empty for an option, whose location names it.
	raw any
}

func (v value) withRaw(raw any) value { return value{v.scope, v.key, raw} }

func (v value) reportError(format string, args ...any) {
	v.appendError(v.errs, fmt.Sprintf(format, args...))
}

func (v value) appendError(list *[]error, message string) {
	if len(*list) > maxErrors {
		return
	}
	if v.key != "" {
		message = v.key + ": " + message
	}
	*list = append(*list, fmt.Errorf("%s: %s", v.location, message))
}

func (v value) reportTypeError(expected string) {
	actual := fmt.Sprint(v.raw)
	switch raw := v.raw.(type) {
	case string:
		actual = strconv.Quote(raw)
		if v.expander != nil && strings.Contains(raw, "${") {
			actual = "the value of " + actual
		}
	case []any, []map[string]any:
		actual = "a list"
	case map[string]any:
		actual = "a table"
	}
	v.reportError("expected %s, got %s", expected, actual)
}

// expandString returns a string after expansion, or a number or boolean as text.
func (v value) expandString(expected string) (text string, ok bool) {
	switch raw := v.raw.(type) {
	case int64, bool:
		return fmt.Sprint(raw), true
	case float64:
		return strconv.FormatFloat(raw, 'f', -1, 64), true
	case string:
		text = raw
	default:
		v.reportTypeError(expected)
		return "", false
	}
	if v.valueCount != nil {
		*v.valueCount += 1 + len(text)/valueCountUnit
		if *v.valueCount > maxValueCount {
			v.reportError("the children and their replicas have more than the limit of %d values; move shared ones to the top level", maxValueCount)
			return "", false
		}
	}
	if v.expander != nil {
		var err error
		text, err = v.expander.Expand(text)
		if err != nil {
			v.appendError(v.expansionErrors, err.Error())
			return "", false
		}
	}
	if strings.Contains(text, "\x00") {
		v.reportError("contains a NUL character, which cannot be passed to a program; remove it")
		return "", false
	}
	return text, true
}

// expandArgument is expandString for text that a program receives, which must be as it was written.
func (v value) expandArgument(expected string) string {
	text, _ := v.expandString(expected)
	if _, isFloat := v.raw.(float64); isFloat && (!strings.Contains(text, ".") || v.loader.hadTrailingZero[text]) {
		v.reportError("a number would be passed as %s, without its trailing 0; put it in quotes", text)
	}
	return text
}

// decodeWith expands v, trims it and converts it with parse. expected describes the type in errors.
func decodeWith[T any](v value, expected string, parse func(string) (T, bool)) (result T) {
	text, ok := v.expandString(expected)
	if !ok {
		return result
	}
	converted, ok := parse(strings.TrimSpace(text))
	if !ok {
		v.reportTypeError(expected)
		return result
	}
	return converted
}

// decodeString returns a string that may not be empty.
func (v value) decodeString(expected string) string {
	_, isBool := v.raw.(bool)
	return decodeWith(v, expected, func(text string) (string, bool) { return text, text != "" && !isBool })
}

func (v value) decodePath() string {
	name := v.decodeString("a path")
	if name == "" || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(v.directory, name)
}

// decodeEnum returns the first of valid after an error.
func decodeEnum[T ~string](v value, valid ...T) T {
	var names []string
	for _, name := range valid {
		names = append(names, string(name))
	}
	text := v.decodeString(humanize.JoinList(names, "or"))
	if index := slices.Index(names, strings.ToLower(text)); index >= 0 {
		return valid[index]
	}
	if text != "" {
		v.reportError("unknown value %q; %s", text, humanize.FormatSuggestion(text, names))
	}
	return valid[0]
}

func isFalse(text string) bool {
	return slices.Contains([]string{"", "0", "false", "no", "off"}, strings.ToLower(text))
}

func isTrue(text string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(text))
}

func (v value) decodeBool() bool {
	return decodeWith(v, "true or false", func(text string) (bool, bool) { return isTrue(text), isTrue(text) || isFalse(text) })
}

func (v value) decodeInt(minValue, maxValue int) int {
	return decodeWith(v, fmt.Sprintf("an integer from %d to %d", minValue, maxValue), func(text string) (int, bool) {
		n, err := strconv.Atoi(text)
		return n, err == nil && n >= minValue && n <= maxValue
	})
}

func (v value) decodeDuration() time.Duration { return v.decodeDurationAtLeast(0, "") }

func (v value) decodePositiveDuration() time.Duration {
	return v.decodeDurationAtLeast(time.Millisecond, "above 0 and ")
}

func (v value) decodeDurationAtLeast(minValue time.Duration, boundText string) time.Duration {
	return decodeWith(v, `a duration such as "1m30s" or a number of seconds, `+boundText+"up to 720h", func(text string) (time.Duration, bool) {
		d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
		if seconds, parseErr := strconv.ParseFloat(text, 64); parseErr == nil && math.Abs(seconds) <= maxDuration.Seconds() {
			d = time.Duration(math.Round(seconds * float64(time.Second)))
			err = nil
		}
		return d, err == nil && d >= minValue && d <= maxDuration
	})
}

// decodeSignal returns signal 0 and true if the value is keyword, such as "none".
func (v value) decodeSignal(keyword string) (sig syscall.Signal, ok bool) {
	text := v.decodeString("a signal")
	if text == "" || strings.EqualFold(text, keyword) || v.hasTooManyErrors() {
		return 0, text != ""
	}
	sig, err := ParseSignal(text)
	if err != nil {
		v.reportError("%v", err)
	}
	return sig, err == nil
}

// decodeCatchableSignal decodes a signal for which curfew must install a handler.
func (v value) decodeCatchableSignal() (syscall.Signal, bool) {
	sig, ok := v.decodeSignal("")
	if ok && (signals.Uncatchable | signals.NewSet(syscall.SIGCHLD)).Has(sig) {
		v.reportError("curfew cannot act on %s; choose another signal", signals.Name(sig))
		return 0, false
	}
	return sig, ok
}

// decodeList returns the items of a list, or a single value as a list of one.
func (v value) decodeList() (items []value) {
	switch raw := v.raw.(type) {
	case []any:
		for _, item := range raw {
			items = append(items, v.withRaw(item))
		}
	case []map[string]any:
		for _, item := range raw {
			items = append(items, v.withRaw(item))
		}
	default:
		items = []value{v}
	}
	return items
}

// entry is a key of a table with its value.
type entry struct {
	name string
	value
}

// decodeTable returns the entries sorted by name.
func (v value) decodeTable(example string) (entries []entry) {
	table, ok := v.raw.(map[string]any)
	if !ok {
		v.reportTypeError("a table such as " + example)
	}
	for _, name := range slices.Sorted(maps.Keys(table)) {
		entries = append(entries, entry{name, value{v.scope, strings.TrimPrefix(v.key+"."+name, "."), table[name]}})
	}
	return entries
}

// decodeCommand returns the argv for a list or a string. A string runs under the shell, and is left
// for the shell to expand.
func (v value) decodeCommand() (args []string) {
	const expected = "a command, as a string or a list of strings"
	switch raw := v.raw.(type) {
	case string:
		if strings.TrimSpace(raw) != "" && !strings.Contains(raw, "\x00") {
			return []string{shell.Path, "-c", raw}
		}
	case []any:
		for _, item := range v.decodeList() {
			args = append(args, item.expandArgument(expected))
		}
		if len(args) > 0 {
			return args
		}
		v.reportError("is empty; name a program")
		return nil
	}
	v.reportTypeError(expected)
	return nil
}

func (v value) decodeEnvironment() map[string]string {
	env := map[string]string{}
	for _, e := range v.decodeTable(`{ NAME = "value" }`) {
		if e.name == "" || strings.ContainsAny(e.name, "=\x00") {
			v.reportError("%q cannot be the name of a variable", e.name)
		}
		env[e.name] = e.expandArgument("a string")
	}
	return env
}

// decodePathOrTable decodes a table, or a string as the value of keys[0], which is required.
func decodePathOrTable[T any](v value, target *T, keys []key[T]) {
	table, isTable := v.raw.(map[string]any)
	if !isTable {
		keys[0].decode(target, v)
		return
	}
	if _, hasPath := table[keys[0].name]; !hasPath {
		v.reportError(`has no %s; add %[1]s = "..."`, keys[0].name)
	}
	decodeKeys(target, keys, v.decodeTable(""), func(string) string { return "" })
}

// decodeUmask refuses a number, since 77 and 0o77 could not be told apart.
func (v value) decodeUmask() int {
	_, isString := v.raw.(string)
	return decodeWith(v, `octal digits in quotes, such as "022"`, func(text string) (int, bool) {
		mask, err := strconv.ParseUint(strings.TrimPrefix(text, "0o"), 8, 9)
		return int(mask), err == nil && isString
	})
}
