package integration

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// The test image is little more than links into /usr, which containers get from
// this machine, read-only. So no registry is needed.
const imageScript = `
set -e
cd "$(mktemp -d)"
chmod 755 .
mkdir -p usr sbin etc root run var/lib/nginx var/log/nginx var/run/postgresql
mkdir -m 1777 tmp var/tmp
for link in bin lib lib64; do ln -s usr/$link $link; done
for file in passwd group nsswitch.conf ld.so.cache login.defs shells alternatives pam.d security java-*; do
	(cd /etc && cp -a $file "$OLDPWD/etc/") 2>/dev/null || true
done
sed 's/:.*/:*:1::::::/' etc/passwd >etc/shadow
chmod -R a+rwX var
tar -c . | docker import - "$1"
rm -rf "$PWD"`

var (
	testImage    = fmt.Sprint("curfew-test:", os.Getpid())
	imageCreated bool
	createImage  = sync.OnceValue(func() error {
		out, err := exec.Command("sh", "-c", imageScript, "sh", testImage).CombinedOutput()
		if imageCreated = err == nil; !imageCreated {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	})
	// dockerSlots keeps containers from starving each other on a small machine.
	dockerSlots = make(chan struct{}, 4)
)

func removeImage() {
	if imageCreated {
		exec.Command("docker", "rmi", "-f", testImage).Run()
	}
}

func requireDocker(t *testing.T) {
	t.Helper()
	if os.Getenv("TEST_CURFEW_NO_DOCKER") != "" {
		t.Skip("needs Docker, which TEST_CURFEW_NO_DOCKER turns off")
	}
	requireRoot(t)
	if err := createImage(); err != nil {
		skipOrFail(t, "Docker: "+err.Error())
	}
}

// container is a sandbox whose command is docker run.
type container struct {
	*sandbox
	name string
}

func newContainer(t *testing.T) *container {
	t.Helper()
	requireDocker(t)
	dockerSlots <- struct{}{}
	t.Cleanup(func() { <-dockerSlots })
	return newContainerInSandbox(newSandbox(t))
}

func newContainerInSandbox(b *sandbox) *container { return &container{b, filepath.Base(b.dir)} }

func (c *container) runDocker(args ...string) commandResult {
	c.Helper()
	return c.runToCompletion(exec.Command("docker", args...), nil)
}

// getMountOptions are the options that give the test image its programs and its directory.
func (c *container) getMountOptions() []string {
	return []string{"-v", "/usr:/usr:ro", "-v", binDirectory + ":" + binDirectory + ":ro", "-v", c.dir + ":" + c.dir, "-w", c.dir, "-e", "PATH=" + binDirectory + ":" + searchPath}
}

// startContainer starts the test image. options are docker run's, with spaces between.
func (c *container) startContainer(options string, command ...string) *container {
	c.Helper()
	return c.startImage(slices.Concat(c.getMountOptions(), strings.Fields(options), []string{testImage}, command)...)
}

func (c *container) startImage(args ...string) *container {
	c.Helper()
	own := []string{"run", "--name", c.name}
	if !slices.Contains(args, "--pids-limit") {
		own = append(own, "--pids-limit", "1000")
	}
	if !slices.Contains(args, "-p") && !slices.Contains(args, "--network") {
		own = append(own, "--network", "none")
	}
	c.runDocker("rm", "-f", c.name)
	cmd := exec.Command("docker", append(own, args...)...)
	if slices.Contains(args, "-it") {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	}
	c.spawnProcess(cmd)
	c.Cleanup(func() { c.runDocker("rm", "-f", c.name) })
	return c
}

// stopContainer is a real docker stop.
func (c *container) stopContainer(options ...string) *container {
	c.Helper()
	c.runDocker(slices.Concat([]string{"stop"}, options, []string{c.name})...).assertResult(0)
	return c
}

func (c *container) execInContainer(command ...string) commandResult {
	c.Helper()
	return c.runDocker(append([]string{"exec", c.name}, command...)...)
}

// getPublishedURL returns where a port that was published on 127.0.0.1 is reached.
func (c *container) getPublishedURL(port string) string {
	c.Helper()
	var r commandResult
	c.waitUntil("the published port", func() bool {
		r = c.runDocker("port", c.name, port)
		return r.status == 0
	})
	return "http://" + strings.TrimSpace(r.output)
}

var httpClient = &http.Client{Timeout: waitTimeout, Transport: &http.Transport{DisableKeepAlives: true}}

// httpGet returns the status and body of the response, or the error as text.
func httpGet(url string) string {
	response, err := httpClient.Get(url)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(body)))
}

// startHTTPGet sends a request, and returns a function that waits for the response.
func startHTTPGet(url string) func() string {
	response := make(chan string, 1)
	go func() { response <- httpGet(url) }()
	return func() string { return <-response }
}

func (b *sandbox) waitForResponse(url, expected string) {
	b.Helper()
	b.waitUntil(fmt.Sprintf("%q from %s", expected, url), func() bool { return strings.HasPrefix(httpGet(url), expected) })
}

func assertEqual[T comparable](t *testing.T, description string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s: got %#v, expected %#v", description, actual, expected)
	}
}
