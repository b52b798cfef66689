package envfile

import (
	"errors"
	"maps"
	"path"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"
)

// minRedactedLength keeps a short value from matching unrelated text. One that is shorter is
// replaced only where it is quoted.
const minRedactedLength = 4

// maxDerivedLength bounds the cost of the derived forms.
const maxDerivedLength = 512

// Redactor restores text to how it was written, because an expanded variable may be a secret.
type Redactor struct {
	written  map[string]string // By the expanded text.
	once     sync.Once
	replacer *strings.Replacer
}

// Record must not be called after Redact.
func (r *Redactor) Record(expanded, written string) {
	expanded = strings.TrimSpace(expanded)
	if _, err := strconv.ParseBool(expanded); err == nil || expanded == "" || expanded == strings.TrimSpace(written) { // "true" is no secret.
		return
	}
	if r.written == nil {
		r.written = map[string]string{}
	}
	r.written[expanded] = written
}

// Redact replaces each expanded value in message.
func (r *Redactor) Redact(message string) string {
	r.once.Do(func() {
		var pairs []string
		values := slices.Collect(maps.Keys(r.written))
		sort.Slice(values, func(i, j int) bool { return len(values[i]) > len(values[j]) })
		for _, expanded := range values {
			pairs = appendReplacements(pairs, expanded, r.written[expanded])
		}
		r.replacer = strings.NewReplacer(pairs...)
	})
	return r.replacer.Replace(message)
}

// appendReplacements also covers the forms that curfew derives from a value: a clean path and, in
// quotes, its lower case, the program of a command, and a user or group.
func appendReplacements(pairs []string, expanded, written string) []string {
	forms := []string{expanded}
	var words []string
	if len(expanded) <= maxDerivedLength {
		forms = slices.Compact(append(forms, path.Clean(expanded)))
		words = []string{strings.ToLower(expanded), strings.Fields(expanded)[0]}
		if !strings.Contains(expanded, "://") {
			words = append(words, strings.SplitN(expanded, ":", 2)...)
		}
		words = slices.DeleteFunc(words, func(word string) bool { return strings.Contains(written, word) })
	}
	for _, text := range slices.Concat(forms, words) {
		pairs = append(pairs, strconv.Quote(text), strconv.Quote(written))
	}
	for _, form := range forms {
		if quoted := strconv.Quote(form); len(form) >= minRedactedLength {
			pairs = append(pairs, form, written, quoted[1:len(quoted)-1], written)
		}
	}
	return pairs
}

// RedactError returns nil for nil.
func (r *Redactor) RedactError(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(r.Redact(err.Error()))
}
