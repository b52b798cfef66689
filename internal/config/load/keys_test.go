package load

import (
	"os"
	"regexp"
	"slices"
	"testing"
)

func TestReferenceDocumentsEveryKey(t *testing.T) {
	reference, err := os.ReadFile("../../../docs/config.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, key := range slices.Concat(listKeyNames(topKeys), listKeyNames(childKeys), listKeyNames(readyKeys), listKeyNames(liveKeys)) {
		if key != "child" && !regexp.MustCompile("(?m)^\\| [^|]*`"+key+"`").Match(reference) {
			t.Errorf("the reference has no row for %s", key)
		}
	}
}
