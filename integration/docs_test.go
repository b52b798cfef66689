package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func readPage(b *sandbox, name string) string {
	data, err := os.ReadFile(filepath.Join(repositoryRoot, name))
	b.requireNoError(err)
	return string(data)
}

func listDocPages() []string {
	found, _ := filepath.Glob(filepath.Join(repositoryRoot, "docs/*.md"))
	names := []string{"README.md", "examples/README.md"}
	for _, path := range found {
		names = append(names, "docs/"+filepath.Base(path))
	}
	return names
}

func TestConfigsInTheDocsAreValid(t *testing.T) {
	b, checked := newParallelSandbox(t), 0
	for _, page := range listDocPages() {
		for _, block := range regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllStringSubmatch(readPage(b, page), -1) {
			b.writeFile("curfew.toml", block[1])
			b.runOnHost("curfew", "check").assertResult(0, "is valid")
			checked++
		}
	}
	assertEqual(t, "found configs", checked > 0, true)
}

func TestReadmeShowsTheRealPlan(t *testing.T) {
	b := newParallelSandbox(t)
	blocks := strings.Split(readPage(b, "README.md"), "```toml\n")[1]
	text, rest, _ := strings.Cut(blocks, "```")
	b.writeFile("curfew.toml", text)
	b.runOnHost("curfew", "plan").assertResult(0, regexp.QuoteMeta(strings.Split(rest, "```\n")[1]))
}

func TestReferenceDocumentsEveryOption(t *testing.T) {
	b := newParallelSandbox(t)
	reference := readPage(b, "docs/cli.md")
	for _, match := range regexp.MustCompile(` (--?[a-z-]*[a-z])|(?:curfew|\|) (check|plan|drill|status|health|explain|logs|attach|reload|start|stop|restart|signal)`).FindAllStringSubmatch(b.runOnHost("curfew", "--help").assertResult(0, "--config").output, -1) {
		if word := match[1] + match[2]; word != "-t" && !regexp.MustCompile("[`[]"+word+"[] `]").MatchString(reference) {
			t.Errorf("docs/cli.md does not name %s", word)
		}
	}
}

func TestDocLinksResolve(t *testing.T) {
	b := newParallelSandbox(t)
	for _, page := range listDocPages() {
		for _, link := range regexp.MustCompile(`\]\(([^)#]*)#?([^)]*)\)`).FindAllStringSubmatch(readPage(b, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(filepath.Join(repositoryRoot, target)); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if heading := "# " + strings.ReplaceAll(link[2], "-", " ") + "\n"; link[2] != "" &&
				!strings.Contains(strings.ReplaceAll(strings.ToLower(readPage(b, target)), "'", ""), heading) {
				t.Errorf("%s: %s has no heading %s", page, target, link[2])
			}
		}
	}
}
