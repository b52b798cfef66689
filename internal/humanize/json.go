package humanize

import (
	"encoding/json/jsontext"
	"fmt"
)

// Object is a JSON object whose members keep their order. The reflection-based encoders, and even
// jsontext's, would not fit the binary's size budget.
type Object []Member

// Member has a Value of type string, int, float64, bool, Object or []Object, or nil.
type Member struct {
	Name  string
	Value any
}

// FormatJSON returns value, which has one of the types of Member.Value, indented and with a final newline.
func FormatJSON(value any) string { return string(appendJSON(nil, value, "\n")) + "\n" }

// appendJSON begins each further line with lineStart.
func appendJSON(out []byte, value any, lineStart string) []byte {
	appendItems := func(opening, closing byte, count int, appendItem func(index int)) []byte {
		out = append(out, opening)
		for index := range count {
			if index > 0 {
				out = append(out, ',')
			}
			out = append(out, lineStart+"  "...)
			appendItem(index)
		}
		if count > 0 {
			out = append(out, lineStart...)
		}
		return append(out, closing)
	}
	switch value := value.(type) {
	case nil:
		return append(out, "null"...)
	case string:
		out, _ = jsontext.AppendQuote(out, value) // The error reports that invalid UTF-8 was replaced.
		return out
	case Object:
		return appendItems('{', '}', len(value), func(index int) {
			out = append(appendJSON(out, value[index].Name, ""), ": "...)
			out = appendJSON(out, value[index].Value, lineStart+"  ")
		})
	case []Object:
		return appendItems('[', ']', len(value), func(index int) { out = appendJSON(out, value[index], lineStart+"  ") })
	}
	return fmt.Append(out, value)
}
