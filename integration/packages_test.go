package integration

import (
	"debug/elf"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

const versionLine = `^curfew \d+\.\d+\.\d+$`

// assertExampleRuns checks an installed curfew, as PID 1.
func assertExampleRuns(t *testing.T, curfew ...string) {
	t.Helper()
	b := newSandbox(t)
	b.runOnHost(append(curfew, "--version")...).assertResult(0, versionLine)
	b.startCommand(append(curfew, "-c", filepath.Join(repositoryRoot, "config.example.toml"))...).assertExampleStops(func() { b.sendSIGTERM() })
}

// copyCheckout returns a directory with the working copies of the files that git lists.
func (b *sandbox) copyCheckout() string {
	requirePrograms(b.T, "git")
	if _, err := os.Stat(filepath.Join(repositoryRoot, ".git")); err != nil {
		skipOrFail(b.T, "a git checkout")
	}
	b.runInRepository("sh", "-ec", `mkdir "$0"; git ls-files -zco --exclude-standard | tar -c --null -T - --ignore-failed-read | tar -xC "$0"`, b.getPath("source"))
	return b.getPath("source")
}

func TestInstall(t *testing.T) {
	b := newSandbox(t)
	requirePrograms(t, "make", "man")
	b.runInRepository("make", "-C", b.copyCheckout(), "install", "PREFIX="+b.getPath("the prefix"))
	assertExampleRuns(t, b.getPath("the prefix/bin/curfew"))
	b.runOnHost("man", "-l", "the prefix/share/man/man1/curfew.1").assertResult(0, "--stop-timeout TIME")
	b.runOnHost("ls", "the prefix/share/bash-completion/completions/curfew", "the prefix/share/zsh/site-functions/_curfew").assertResult(0)

	command := regexp.MustCompile("[A-Z_=0 ]*go install[^`\n]*").FindString(readPage(b, "README.md"))
	b.runInRepository("env", "-u", "CGO_ENABLED", "GOBIN="+b.getPath("go"), "sh", "-c", command)
	binary, err := elf.Open(b.getPath("go/curfew"))
	b.requireNoError(err)
	defer binary.Close()
	assertEqual(t, "is statically linked", binary.Section(".interp") == nil, true)
	assertExampleRuns(t, b.getPath("go/curfew"))
}

// requireStrictMode skips a test that recompiles the standard library, unless TEST_CURFEW_STRICT is set.
func requireStrictMode(t *testing.T) {
	if os.Getenv("TEST_CURFEW_STRICT") == "" {
		t.Skip("takes minutes; set TEST_CURFEW_STRICT to run it")
	}
}

func TestDist(t *testing.T) {
	requireStrictMode(t)
	c := newContainer(t)
	requirePrograms(t, "make", "dpkg", "qemu-aarch64-static")
	source, tag := c.copyCheckout(), "curfew-test:"+c.name
	// Each further architecture would take a minute; make dist alone builds them all.
	arches := "ARCHES=" + strings.TrimSuffix("arm64 "+runtime.GOARCH, " arm64")
	c.runInRepository("make", "-C", source, "dist", arches, "IMAGE="+tag)
	defer c.runDocker("rmi", tag)
	c.runInRepository("sh", "-ec", `cd "$0"; umask 077; cp -r source again; make -C again packages "$1" DIST=elsewhere; cd again/elsewhere; sha256sum -c "$0/source/dist/SHA256SUMS"`, c.dir, arches)

	assertExampleRuns(t, "qemu-aarch64-static", filepath.Join(source, "dist/curfew-linux-arm64"))
	c.startImage("--entrypoint", "/curfew", tag, "--version").assertExitStatus(0).waitForStdout(versionLine)

	c.writeFile("stdout", "")
	c.startContainer("", "sh", "-ec", `mkdir -p /target/var/lib/dpkg; dpkg --root /target -i source/dist/curfew_*_$(dpkg --print-architecture).deb
		test -f /target/usr/share/man/man1/curfew.1.gz
		exec /target/usr/bin/curfew -c /target/usr/share/doc/curfew/config.example.toml`).assertExampleStops(func() { c.stopContainer() })
}

// baseImageScript makes an image of busybox, and of the programs after its tag.
const baseImageScript = `
set -e
tag=$1; shift
cd "$(mktemp -d)"
chmod 755 .
mkdir -p bin usr/local/bin
mkdir -m 1777 tmp
cp "$(command -v busybox)" bin/
for applet in sh sed sleep echo; do ln -s busybox bin/$applet; done
for program; do
	program=$(command -v "$program")
	cp --parents "$program" $(ldd "$program" | grep -o '/[^ ]*') .
done
goroot=$(go env GOROOT)
tar -c . ${1:+--exclude testdata --transform "flags=r;s,^${goroot#/},go," -C / "${goroot#/}/bin" "${goroot#/}/pkg" "${goroot#/}/src" "${goroot#/}/go.env" "${goroot#/}/VERSION"} |
	docker import -c 'ENV PATH=/go/bin:/usr/local/bin:/usr/bin:/bin GOCACHE=/tmp/cache GOPATH=/tmp/go' - "$tag"
rm -rf "$PWD"`

func TestExampleDockerfile(t *testing.T) {
	requireStrictMode(t)
	c := newContainer(t)
	requirePrograms(t, "busybox", "make")
	source := c.copyCheckout()
	c.runInRepository("go", "mod", "vendor", "-o", filepath.Join(source, "vendor"))
	builder, base, built := "curfew-test:go-"+c.name, "curfew-test:base-"+c.name, "curfew-test:"+c.name
	defer c.runDocker("rmi", "-f", built, builder, base)
	c.runInRepository("sh", "-c", baseImageScript, "sh", builder, "make")
	c.runInRepository("sh", "-c", baseImageScript, "sh", base)
	log := c.runInRepository("docker", "build", "--network", "none", "--force-rm", "-f", filepath.Join(source, "Dockerfile.example"), "-t", built,
		"--build-arg", "BUILD_IMAGE="+builder, "--build-arg", "RUN_IMAGE="+base, source).output
	if stage := regexp.MustCompile(`---> (\w+)\nStep \S+ : FROM`).FindAllStringSubmatch(log, -1); stage != nil {
		defer c.runDocker("rmi", stage[len(stage)-1][1])
	}
	c.startImage(built).assertExampleStops(func() {
		c.execInContainer("curfew", "health").assertResult(0)
		c.stopContainer("-t", "15")
	})
	c.writeFile("stdout", "")
	c.startImage(built, "echo", "beside them").assertExitStatus(0).waitForStdout("^beside them")
}
